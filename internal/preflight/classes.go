package preflight

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/parameter"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/spelling"
	"github.com/berth-ebs/berth/internal/volume"
)

const replaceClass = "a class's parameters cannot be edited, so replace it"

func (r *run) checkClasses(ctx context.Context) {
	for _, c := range r.storageClasses {
		r.checkStorageClass(ctx, "storageclass/"+c.Name, c)
	}
	for _, c := range r.attributesClasses {
		r.checkAttributes(ctx, "volumeattributesclass/"+c.Name, c.Parameters, false)
	}
	for _, c := range r.snapshotClasses {
		r.checkSnapshotClass(ctx, "volumesnapshotclass/"+c.Name, c)
	}
	if r.Values != nil {
		r.checkClassesInValues(ctx, "storageClasses", "provisioner", r.storageClasses, r.checkStorageClass)
		r.checkClassesInValues(ctx, "volumeSnapshotClasses", "driver", r.snapshotClasses, r.checkSnapshotClass)
	}
}

// checkClassesInValues judges the classes that the upgrade would make, unless the cluster has them as they are.
func (r *run) checkClassesInValues(ctx context.Context, path, driverKey string, live []kube.Class, check func(context.Context, string, kube.Class)) {
	for _, values := range r.release.Mappings(path) {
		c := kube.NewClass(values.Text("name"), values.Pairs("parameters"), values.Texts("mountOptions"))
		isLive := slices.ContainsFunc(live, func(l kube.Class) bool { return reflect.DeepEqual(l, c) })
		if !isLive && cmp.Or(values.Text(driverKey), volume.CSIDriver) == volume.CSIDriver {
			check(ctx, "value/"+path+"["+c.Name+"]", c)
		}
	}
}

// withNames adds the names that a sidecar would, so that the tags which hold them count.
func withNames(parameters map[string]string, keys ...string) map[string]string {
	all := maps.Collect(maps.All(parameters))
	for _, key := range keys {
		all["csi.storage.k8s.io/"+key] = "name"
	}
	return all
}

// tryTags runs a check with the controller's flags, and reports a tag that they would have it leave out.
func (r *run) tryTags(subject string, check func(parameter.Tagging) error) error {
	tagging := parameter.Tagging{Extra: r.flags.Tagging.Extra, AnyName: true}
	err := check(tagging)
	if err == nil || !r.flags.Tagging.DropInvalid {
		return err
	}
	if tagging.DropInvalid = true; check(tagging) != nil {
		return err
	}
	r.differs(Tag, subject, problem.Remedy(err), "Berth leaves a tag out, as --warn-on-invalid-tag allows: %v", err)
	return nil
}

// checkRequest finds what the controller would refuse of every claim with these classes.
func (r *run) checkRequest(ctx context.Context, class parameter.StorageClass, attributes parameter.AttributesClass, tagging parameter.Tagging) error {
	request, err := class.Request(ctx, attributes, tagging)
	cluster, idErr := provision.NewCluster(nil, r.flags.ClusterID)
	return cmp.Or(err, idErr, cluster.CheckClass(request))
}

// checkStage finds what the node would refuse of a file system.
func checkStage(fsType string, options []string, attributes parameter.Attributes) error {
	fs, err := parameter.ParseFSType(fsType)
	stage := host.StageRequest{FS: fs, Options: options, Partition: int(attributes.Partition), Format: attributes.Policy(), Tuning: attributes.Tuning()}
	return cmp.Or(err, attributes.ValidateFor(false, fs), stage.Validate())
}

func (r *run) checkStorageClass(ctx context.Context, subject string, c kube.Class) {
	class, err := parameter.ParseStorageClass(withNames(c.Parameters, "pvc/name", "pvc/namespace", "pv/name"))
	if err == nil {
		err = r.tryTags(subject, func(t parameter.Tagging) error { return r.checkRequest(ctx, class, parameter.AttributesClass{}, t) })
	}
	if err = cmp.Or(err, checkStage(c.FSType, c.MountOptions, class.Attributes)); err != nil {
		r.refuses(RefusedClass, subject, err, replaceClass)
	}
	compareReading(r, subject, c.Parameters, parameter.ParseStorageClass, awsTakesInClass)
	for _, key := range slices.Sorted(maps.Keys(c.Parameters)) {
		alone, _ := parameter.ParseStorageClass(map[string]string{key: c.Parameters[key]}) // a refusal has been reported
		switch request, _ := alone.Request(ctx, parameter.AttributesClass{}, parameter.Tagging{}); {
		case request.InitializationRate != 0:
			r.differs(Initialization, subject, nothingToDo, "Berth applies %s only to restores, and the AWS driver to any volume", key)
		case alone.Attributes.BlockUntilInitialized:
			r.differs(Initialization, subject, nothingToDo, "Berth applies %s only to restores and clones, and the AWS driver to any volume", key)
		}
	}
}

// checkAttributes judges a VolumeAttributesClass, or the same parameters in a claim's annotations.
func (r *run) checkAttributes(ctx context.Context, subject string, parameters map[string]string, annotated bool) {
	class, err := parameter.ParseAttributesClass(parameters)
	if err == nil {
		err = r.checkRequest(ctx, parameter.StorageClass{}, class, parameter.Tagging{AnyName: true})
	}
	if err != nil && annotated {
		r.refuses(Annotations, subject, err, "that is in its "+kube.ParameterPrefix+" annotations")
	} else if err != nil {
		r.refuses(RefusedClass, subject, err, replaceClass)
	}
	compareReading(r, subject, parameters, parameter.ParseAttributesClass, func(key string) bool { return awsTakesAtCreation(key) || awsTakesOnlyInAChange(key) })
	for _, key := range slices.Sorted(maps.Keys(parameters)) {
		if err == nil && !annotated && awsTakesOnlyInAChange(key) {
			r.differs(AcceptedKey, subject, nothingToDo, "the AWS driver makes no new volume with %s, and Berth does", key)
		}
	}
}

func (r *run) checkSnapshotClass(ctx context.Context, subject string, c kube.Class) {
	var request provision.ClusterSnapshotRequest
	class, err := parameter.ParseSnapshotClass(withNames(c.Parameters, "volumesnapshot/name", "volumesnapshot/namespace", "volumesnapshotcontent/name"))
	if err == nil {
		err = r.tryTags(subject, func(t parameter.Tagging) (err error) {
			request, err = class.Request(ctx, t)
			return cmp.Or(err, request.Tags.Validate())
		})
	}
	if err != nil {
		r.refuses(RefusedClass, subject, err, "")
	} else if o := request.Options; len(o.FastRestoreZones) > 0 || o.Lock != (volume.Lock{}) {
		r.differs(SnapshotOptions, subject, nothingToDo, "if fast restore or the lock fails in a way that may pass, Berth keeps the snapshot and tries again, where the AWS driver deletes it")
	}
	compareReading(r, subject, c.Parameters, parameter.ParseSnapshotClass, awsTakesInClass)
}

// compareReading finds the parameters that Berth accepts, and that the AWS driver refuses or reads otherwise.
func compareReading[Class any](r *run, subject string, parameters map[string]string, parse func(map[string]string) (Class, error), awsTakes func(key string) bool) {
	_, refusal := parse(parameters)
	for _, key := range slices.Sorted(maps.Keys(parameters)) {
		value := parameters[key]
		switch {
		case refusal == nil && !awsTakes(key):
			r.differs(AcceptedKey, subject, "if you may go back, remove it or spell it as the AWS driver does", "the AWS driver refuses the key %.80q, and Berth acts on it", key)
		case startsToBeTrue(key, value, parse):
			r.differs(Boolean, subject, `write "true" if that is meant, and "false" to keep things as they are`, "%s: %q is false to the AWS driver, and true to Berth", key, value)
		}
		if tagKey, tagValue, _ := volume.CutTag(value); isTag(key) && strings.TrimSuffix(tagKey+"="+tagValue, "=") != strings.TrimSuffix(value, "=") {
			r.differs(Tag, subject, "change any policy or search that needs the spaces", "Berth drops the spaces around the key and the value of the tag %.80q", value)
		}
	}
}

// startsToBeTrue asks the parser whether a parameter is a boolean that is on. To the AWS driver only "true" is.
func startsToBeTrue[Class any](key, value string, parse func(map[string]string) (Class, error)) bool {
	read := func(value string) Class {
		class, _ := parse(map[string]string{key: value}) // what is refused reads as unset
		return class
	}
	_, err := parse(map[string]string{key: value})
	return err == nil && value != "true" && reflect.DeepEqual(read(value), read("true")) && !reflect.DeepEqual(read(value), read("false"))
}

func isTag(key string) bool { return strings.HasPrefix(spelling.Fold(key), "tag") }

// These say whether the AWS driver knows a key that Berth knows.

func awsTakesInClass(key string) bool {
	folded := spelling.Fold(key)
	if isTag(key) {
		return strings.HasPrefix(key, "tagSpecification")
	}
	return strings.ToLower(key) == folded && folded != "format" && folded != "assumenew"
}

func awsTakesAtCreation(key string) bool {
	return slices.Contains([]string{"type", "volumeType", "iops", "throughput"}, key) || strings.HasPrefix(key, "tagSpecification")
}

func awsTakesOnlyInAChange(key string) bool {
	return key == "iopspergb" || key == "allowautoiopsincreaseonmodify" || strings.HasPrefix(key, "tagDeletion")
}
