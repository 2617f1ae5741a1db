package csi_test

import (
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc/codes"

	"github.com/berth-ebs/berth/internal/csi/wire"
	"github.com/berth-ebs/berth/internal/parameter"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

// Case 15.
func TestAVolumeThatVanishesIsNeverReturned(t *testing.T) {
	play(t, sim.Settings{Create: 3 * time.Second, ReadLag: 5 * time.Second}, func(d *driver) {
		d.fails(d.try(claim("doomed", 1, pairs{"kmsKeyId": "alias/denied"})), codes.FailedPrecondition, "alias/denied", "kms:CreateGrant")
		slow := d.create(claim("slow", 1, pairs{"kmsKeyId": "alias/good"}))
		if all := d.Volumes(); len(all) != 1 || all[0].ID != slow || all[0].State != sim.Available {
			d.T.Errorf("volumes = %+v, want only %s", all, slow)
		}
	})
}

// Case 16.
func TestEveryRetryNamesTheKeyAndARepairYieldsOneVolume(t *testing.T) {
	play(t, sim.Settings{Create: 3 * time.Second}, func(d *driver) {
		request := claim("data", 1, pairs{"encrypted": "true", "kmsKeyId": "alias/denied"})
		for retry := range 6 {
			if retry == 3 {
				d.restart()
			}
			d.fails(d.try(request), codes.FailedPrecondition, "alias/denied")
		}
		d.Must(d.SetKey(sim.Key{Alias: "alias/denied"}))
		id := d.create(request)
		if all := d.Volumes(); len(all) != 1 || d.create(request) != id {
			d.T.Errorf("volumes = %+v, want only %s", all, id)
		}
	})
}

// Case 18.
func TestACreateWithAnUnknownOutcomeKeepsTheProvisionerTrying(t *testing.T) {
	for kind, code := range map[sim.FaultKind]codes.Code{sim.Fail: codes.Unavailable, sim.Deny: codes.Aborted} {
		play(t, sim.Settings{Create: 3 * time.Second}, func(d *driver) {
			first := meanwhile(func() error { return d.try(claim("data", 1, nil)) })
			time.Sleep(time.Second)
			d.Fault(sim.Fault{Kind: kind, Action: "DescribeVolumes", For: 2 * time.Minute})
			d.fails(first(), code, "DescribeVolumes")
			d.fails(d.try(claim("data", 1, nil)), code)
			time.Sleep(2 * time.Minute)
			d.Must(d.delete(d.create(claim("data", 1, nil))))
			if all := d.Volumes(); len(all) != 0 {
				d.T.Errorf("left over: %+v", all)
			}
		})
	}
}

func TestACreateHasTheAWSDriversTokenAndFieldsAndOneMoreTag(t *testing.T) {
	const name = "pvc-00000000-0000-0000-0000-000000000000"
	play(t, sim.Settings{}, func(d *driver) {
		for _, token := range []string{
			"91746c84cb8da4c612f8c23c8942cb89fa0b9a8538a8b315db0d8215c5e2f2b9",
			"43574d6f6d4778ef0fada2eaed42f2bcfc77192309aed3d1d32f220b560120d9",
		} {
			id := d.create(claim(name, 1, nil))
			testenv.Mentions(d.T, d.rawEC2(url.Values{
				"Action": {"CreateVolume"}, "Version": {"2016-11-15"}, "ClientToken": {token}, "AvailabilityZone": {sim.Zone},
				"Size": {"1"}, "VolumeType": {"gp3"}, "Encrypted": {"false"}, "MultiAttachEnabled": {"false"},
				"TagSpecification.1.ResourceType": {"volume"},
				"TagSpecification.1.Tag.1.Key":    {"CSIVolumeName"}, "TagSpecification.1.Tag.1.Value": {name},
				"TagSpecification.1.Tag.2.Key": {"ebs.csi.aws.com/cluster"}, "TagSpecification.1.Tag.2.Value": {"true"},
				"TagSpecification.1.Tag.3.Key": {"berth:created-for"}, "TagSpecification.1.Tag.3.Value": {"filesystem"},
			}), "<volumeId>"+id)
			d.Must(d.delete(id))
		}
	})
}

func (d *driver) rawEC2(form url.Values) string {
	access := d.On(sim.Local)
	request, err := http.NewRequest(http.MethodPost, access.Endpoint, strings.NewReader(form.Encode()))
	d.Must(err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential="+access.AccessKeyID+"/20000101/"+access.Region+"/ec2/aws4_request, SignedHeaders=host, Signature=0")
	reply, err := d.HTTP.Do(request)
	d.Must(err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	d.Must(err)
	return string(body)
}

func TestVolumesGetTheAWSDriversTags(t *testing.T) {
	play(t, sim.Settings{}, func(d *driver) {
		d.clusterID, d.tagging = "prod", parameter.Tagging{Extra: volume.Tags{"all": "flag-{{ .PVName }}"}}
		d.restart()
		request := claim("pvc-1", 10, pairs{
			"csi.storage.k8s.io/pvc/name": "data", "csi.storage.k8s.io/pvc/namespace": "shop-eu", "csi.storage.k8s.io/pv/name": "pv",
			"iopsPerGB": "400", "allowAutoIOPSIncreaseOnModify": "true",
			"tagSpecification_1": `team={{ .PVCNamespace | field "-" 0 | toUpper }}`,
			"tagSpecification_2": "all=class", "tagSpecification_3": "both=class", "tagSpecificationX": "sum=a=b", "tagSpecification": "empty=",
		})
		request.MutableParameters = pairs{"tagSpecification_1": "all=attributes", "tagSpecification_2": "both=attributes"}
		want := sim.Tags{
			"CSIVolumeName": "pvc-1", "ebs.csi.aws.com/cluster": "true", "ebs.csi.aws.com/cluster-name": "prod",
			"kubernetes.io/cluster/prod": "owned", "KubernetesCluster": "prod", "Name": "prod-dynamic-pvc-1",
			"kubernetes.io/created-for/pvc/name": "data", "kubernetes.io/created-for/pvc/namespace": "shop-eu", "kubernetes.io/created-for/pv/name": "pv",
			"ebs.csi.aws.com/IOPSPerGb": "400", "ebs.csi.aws.com/AllowAutoIOPSIncreaseOnModify": "true",
			"team": "SHOP", "all": "flag-pv", "both": "attributes", "sum": "a=b", "empty": "", "berth:created-for": "filesystem",
		}
		if diff := cmp.Diff(want, d.truth(d.create(request)).Tags); diff != "" {
			d.T.Error(diff)
		}
	})
}

func TestABadTagIsLeftOutOnlyIfTheFlagSaysSo(t *testing.T) {
	play(t, sim.Settings{}, func(d *driver) {
		request := claim("data", 1, pairs{"tagSpecification_1": "CSIVolumeName=other", "tagSpecification_2": "good=yes"})
		d.fails(d.try(request), codes.InvalidArgument, "reserved")
		d.tagging.DropInvalid = true
		d.restart()
		if tags := d.truth(d.create(request)).Tags; tags["CSIVolumeName"] != "data" || tags["good"] != "yes" {
			d.T.Errorf("tags = %v", tags)
		}
	})
}

func TestClassParametersShapeTheVolume(t *testing.T) {
	for name, c := range map[string]struct {
		size              int64
		class, attributes pairs
		want              sim.Shape
		dryRuns           int
	}{
		"defaults":         {size: 1, class: pairs{"fsType": "xfs", "blockExpress": "true"}, want: sim.Shape{Type: "gp3", IOPS: 3000, Throughput: 125}},
		"any case":         {size: 10, class: pairs{"TYPE": " GP3 ", "IOPS": "4000", "Throughput": "200\n"}, want: sim.Shape{Type: "gp3", IOPS: 4000, Throughput: 200}},
		"ratio":            {size: 10, class: pairs{"type": "io1", "iopsPerGB": "20"}, want: sim.Shape{Type: "io1", IOPS: 200}},
		"lifted":           {size: 4, class: pairs{"type": "io1", "iopspergb": "1", "allowautoiopspergbincrease": "true"}, want: sim.Shape{Type: "io1", IOPS: 100}},
		"capped by size":   {size: 10, class: pairs{"type": "io1", "iops": "60000"}, want: sim.Shape{Type: "io1", IOPS: 500}},
		"capped by EC2":    {size: 1000, class: pairs{"iopsPerGB": "2147483647"}, want: sim.Shape{Type: "gp3", IOPS: 80000, Throughput: 125}, dryRuns: 1},
		"io2 capped":       {size: 1000, class: pairs{"type": "io2", "iops": "999999"}, want: sim.Shape{Type: "io2", IOPS: 256000}, dryRuns: 1},
		"attributes first": {size: 10, class: pairs{"type": "io1", "iopsPerGB": "20"}, attributes: pairs{"volumeType": "io2", "iops": "900"}, want: sim.Shape{Type: "io2", IOPS: 900}},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, sim.Settings{}, func(d *driver) {
				c.want.SizeGiB = int(c.size)
				for _, name := range []string{"first", "second"} {
					request := claim(name, c.size, c.class)
					request.MutableParameters = c.attributes
					if got := d.truth(d.create(request)).Shape; got != c.want {
						d.T.Errorf("shape = %+v, want %+v", got, c.want)
					}
				}
				if got := d.CallCount("CreateVolume") - 2; got != c.dryRuns {
					d.T.Errorf("%d dry runs, want %d", got, c.dryRuns)
				}
			})
		})
	}
}

func TestEncryptedMeansTrueInAnyLetterCase(t *testing.T) {
	play(t, sim.Settings{}, func(d *driver) {
		if d.truth(d.create(claim("data", 1, pairs{"encrypted": "True"}))).Key == "" {
			d.T.Error("the volume is not encrypted")
		}
	})
}

func TestABadClassIsRefusedByNameBeforeAnythingIsMade(t *testing.T) {
	play(t, sim.Settings{}, func(d *driver) {
		for _, c := range []struct {
			class pairs
			words []string
		}{
			{pairs{"encrpyted": "true"}, []string{`"encrpyted"`, `"encrypted"`}}, //nolint:misspell // the typo is the point
			{pairs{"kmsKey": "k"}, []string{`"kmsKeyId"`}},
			{pairs{"tagSpec_1": "a=b"}, []string{"tagSpecification_1"}},
			{pairs{"encrypted": "yes"}, []string{`"encrypted"`, `"yes"`}},
			{pairs{"encrypted": "true", "Encrypted": "false"}, []string{"two values"}},
			{pairs{"type": "gp33"}, []string{`"type"`, "gp3"}},
			{pairs{"iops": "3k"}, []string{`"iops"`}},
			{pairs{"type": "io2", "iops": "50"}, []string{"100"}},
			{pairs{"iops": "3000", "iopsPerGB": "3"}, []string{"iopsPerGB"}},
			{pairs{"blockSize": "4000"}, []string{"block size", "power of two"}},
			{pairs{"numberOfInodes": "2e6"}, []string{`"numberOfInodes"`}},
			{pairs{"blockSize": "-O evil"}, []string{`"blockSize"`}},
			{pairs{"ext4ClusterSize": "16384"}, []string{"ext4BigAlloc"}},
			{pairs{"format": "nevr"}, []string{`"format"`, "never"}},
			{pairs{"tagSpecification_1": "novalue"}, []string{"tagSpecification_1", "key=value"}},
			{pairs{"tagSpecification_1": "a={{ .PVCname }}"}, []string{".PVCName"}},
			{pairs{"tagSpecification_1": "a={{range 9999999999}}{{end}}"}, []string{"range"}},
			{pairs{"tagSpecification_1": "a=" + strings.Repeat("x", 1<<20)}, []string{"too long"}},
		} {
			d.fails(d.try(claim("data", 10, c.class)), codes.InvalidArgument, c.words...)
		}
		if n := d.CallCount("CreateVolume"); n != 0 {
			d.T.Errorf("%d creates were sent", n)
		}
	})
}

func TestCapacityIsRoundedUpWithinItsLimit(t *testing.T) {
	play(t, sim.Settings{}, func(d *driver) {
		sized := func(name string, required, limit int64) *csi.CreateVolumeRequest {
			request := claim(name, 0, nil)
			request.CapacityRange = &csi.CapacityRange{RequiredBytes: required, LimitBytes: limit}
			return request
		}
		for want, request := range map[int]*csi.CreateVolumeRequest{2: sized("over", gib+1, 0), 100: sized("none", 0, 0), 5: sized("limit", 0, 5*gib+1)} {
			if got := d.truth(d.create(request)).SizeGiB; got != want {
				d.T.Errorf("%s got %d GiB, want %d", request.GetName(), got, want)
			}
		}
		d.fails(d.try(sized("over", gib, gib)), codes.AlreadyExists)
		d.fails(d.try(sized("tight", gib+1, gib+2)), codes.OutOfRange)
		d.fails(d.try(sized("huge", 1<<63-1, 0)), codes.OutOfRange)
		d.fails(d.try(sized("negative", -1, 0)), codes.InvalidArgument)
		d.fails(d.try(claim("small", 1, pairs{"type": "st1"})), codes.OutOfRange, "125")
	})
}

func TestTopologyPlacesTheVolume(t *testing.T) {
	outpost := pairs{wire.KeyZone: sim.Zone, wire.KeyPartition: "aws", wire.KeyRegion: sim.Region, wire.KeyAccount: sim.Account, wire.KeyOutpost: "op-0123456789abcdef0"}
	only := func(segments pairs) []*csi.Topology { return []*csi.Topology{{Segments: segments}} }
	play(t, sim.Settings{}, func(d *driver) {
		for name, c := range map[string]struct {
			asked *csi.TopologyRequirement
			want  pairs
		}{
			"none":      {nil, pairs{wire.KeyZone: sim.Zone}},
			"preferred": {&csi.TopologyRequirement{Requisite: zones(sim.Zone, sim.OtherZone), Preferred: zones(sim.OtherZone)}, pairs{wire.KeyZone: sim.OtherZone}},
			"older key": {&csi.TopologyRequirement{Requisite: only(pairs{wire.KeyDriverZone: sim.OtherZone})}, pairs{wire.KeyZone: sim.OtherZone}},
			"zone ID":   {&csi.TopologyRequirement{Requisite: only(pairs{wire.KeyZoneID: "use1-az2"})}, pairs{wire.KeyZone: sim.OtherZone}},
			"outpost":   {&csi.TopologyRequirement{Preferred: only(outpost)}, outpost},
		} {
			request := claim(name, 1, pairs{"type": "gp2"})
			request.AccessibilityRequirements = c.asked
			made, err := d.CreateVolume(d.ctx(), request)
			d.Must(err)
			if diff := cmp.Diff(c.want, made.GetVolume().GetAccessibleTopology()[0].GetSegments()); diff != "" {
				d.T.Error(name, diff)
			}
		}
	})
}

func TestARetryThatPrefersAnotherZoneGetsTheFirstVolume(t *testing.T) {
	play(t, sim.Settings{}, func(d *driver) {
		request := claim("data", 1, nil)
		id := d.create(request)
		request.AccessibilityRequirements = &csi.TopologyRequirement{Requisite: zones(sim.Zone, sim.OtherZone), Preferred: zones(sim.OtherZone)}
		if again := d.create(request); again != id {
			d.T.Errorf("got %s, want %s", again, id)
		}
		request.AccessibilityRequirements.Requisite = zones(sim.OtherZone)
		d.fails(d.try(request), codes.AlreadyExists, sim.Zone)
	})
}

func TestACloneKeepsItsSourcesZoneAndKey(t *testing.T) {
	play(t, sim.Settings{}, func(d *driver) {
		class := pairs{"kmsKeyId": "alias/good"}
		source, plain := d.create(claim("source", 2, class)), d.create(claim("plain", 2, nil))
		elsewhere := from(source, claim("clone", 2, class))
		elsewhere.AccessibilityRequirements = &csi.TopologyRequirement{Requisite: zones(sim.OtherZone)}
		d.fails(d.try(elsewhere), codes.ResourceExhausted, sim.Zone)
		d.fails(d.try(from(source, claim("clone", 1, class))), codes.OutOfRange, "2 GiB")
		d.fails(d.try(from(source, claim("clone", 2, pairs{"kmsKeyId": "alias/aws/ebs"}))), codes.InvalidArgument, "kmsKeyId")
		d.fails(d.try(from(source, claim("clone", 2, pairs{"encrypted": "false"}))), codes.InvalidArgument, "encrypted")
		d.fails(d.try(from(plain, claim("clone", 2, class))), codes.InvalidArgument, plain)

		clone := d.truth(d.create(from(source, claim("clone", 3, class))))
		if clone.SourceVolume != source || clone.SizeGiB != 3 {
			d.T.Errorf("clone = %+v", clone)
		}
		d.Must(d.delete(source))
		time.Sleep(time.Minute)
		if again := d.create(from(source, claim("clone", 3, class))); again != clone.ID {
			d.T.Errorf("a retry after the source went got %s, want %s", again, clone.ID)
		}
	})
}

func TestReadWriteManyNeedsRawBlockOnIO2(t *testing.T) {
	play(t, sim.Settings{}, func(d *driver) {
		shared := func(fsType string, class pairs) *csi.CreateVolumeRequest {
			request := claim("shared", 4, class)
			request.VolumeCapabilities = []*csi.VolumeCapability{capability(csi.VolumeCapability_AccessMode_MULTI_NODE_MULTI_WRITER, fsType)}
			return request
		}
		io2 := pairs{"type": "io2", "iops": "100"}
		d.fails(d.try(shared("ext4", io2)), codes.InvalidArgument, "Block")
		d.fails(d.try(shared("block", nil)), codes.InvalidArgument, "io2")
		id := d.create(shared("block", io2))
		for _, node := range []string{d.node, d.Add(sim.InstanceSpec{})} {
			published, err := d.ControllerPublishVolume(d.ctx(), &csi.ControllerPublishVolumeRequest{
				VolumeId: id, NodeId: node, VolumeCapability: shared("block", nil).GetVolumeCapabilities()[0],
			})
			d.Must(err)
			testenv.Mentions(d.T, published.GetPublishContext()[wire.KeyMultiAttach], "true")
		}
		if got := d.truth(id).Attachments; len(got) != 2 {
			d.T.Errorf("attachments = %+v, want two", got)
		}
	})
}

func TestAMisspeltFileSystemKeyIsRefused(t *testing.T) {
	play(t, sim.Settings{}, func(d *driver) {
		_, err := d.CreateVolume(d.ctx(), claim("other", 1, pairs{"fs_type": "xfs"}))
		d.fails(err, codes.InvalidArgument, "csi.storage.k8s.io/fstype")
	})
}

func TestAnEmptySwitchIsOff(t *testing.T) {
	play(t, sim.Settings{}, func(d *driver) {
		id := d.create(claim("data", 1, pairs{"encrypted": "", "allowAutoIOPSPerGBIncrease": "", "kmsKeyId": ""}))
		if v := d.truth(id); v.Key != "" {
			d.T.Errorf("got %+v", v)
		}
	})
}

func TestDeleteReadsAnInTreeHandle(t *testing.T) {
	play(t, sim.Settings{}, func(d *driver) {
		for _, prefix := range []string{"aws://" + sim.Zone + "/", "aws:///"} {
			id := d.create(claim(prefix, 1, nil))
			d.Must(d.delete(prefix + id))
			if v, exists := d.Volume(id); exists && v.State != sim.Deleting {
				d.T.Errorf("%s%s is still %s", prefix, id, v.State)
			}
		}
	})
}
