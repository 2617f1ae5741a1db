package sim

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"
)

// source is the snapshot or volume that a new volume starts from.
type source struct {
	id, key string
	sizeGiB int
	targets []target
	unready error
}

func (c *Cloud) createVolume(r *request) (document, error) {
	zone, err := r.zone()
	if err != nil {
		return nil, err
	}
	v := Volume{Zone: zone, SnapshotID: r.text("SnapshotId"), Outpost: r.text("OutpostArn"), InitRate: r.number("VolumeInitializationRate")}
	v, err = c.makeVolume(r, v, c.snapshotSource)
	return v.xml(), err
}

func (c *Cloud) snapshotSource(r *request, v *Volume) (source, error) {
	switch rated := r.has("VolumeInitializationRate"); {
	case rated && v.SnapshotID == "":
		return source{}, badCombination("VolumeInitializationRate can be used only with a snapshot.")
	case rated && (v.InitRate < 100 || v.InitRate > 300):
		return source{}, badValue("VolumeInitializationRate must be between 100 and 300 MiB/s.")
	case v.SnapshotID == "" && !r.has("Size"):
		return source{}, missing("size/snapshot")
	case v.SnapshotID == "":
		return source{}, nil
	}
	s, err := c.snapshots.find(v.SnapshotID)
	from := source{id: s.ID, key: s.Key, sizeGiB: s.SizeGiB, targets: []target{s.target()}}
	if s.State != Completed {
		from.unready = refuse("IncorrectState", "Snapshot is in invalid state - %s", s.State)
	}
	v.FastRestored = v.InitRate == 0 && slices.Contains(s.FastRestoreZones, v.Zone)
	return from, err
}

func (c *Cloud) copyVolumes(r *request) (document, error) {
	v, err := c.makeVolume(r, Volume{SourceVolume: r.text("SourceVolumeId")}, c.volumeSource)
	return listed("volumeSet", []volumeXML{v.xml()}, ""), err
}

func (c *Cloud) volumeSource(_ *request, v *Volume) (source, error) {
	original, err := c.volumes.find(v.SourceVolume)
	v.Zone = original.Zone
	return source{
		id: original.ID, key: original.Key, sizeGiB: original.SizeGiB, targets: []target{original.target()},
		unready: cmp.Or(original.checkUsable(), c.checkCopyLimit(original.ID)),
	}, err
}

func (v Volume) checkUsable() error {
	if v.State != Available && v.State != InUse {
		return refuse("IncorrectState", "Volume '%s' is in the '%s' state.", v.ID, v.State)
	}
	return nil
}

func (c *Cloud) checkCopyLimit(original string) error {
	if !c.settings().Rations {
		return nil
	}
	running := slices.DeleteFunc(c.volumes.having(copies), func(v Volume) bool { return !c.now.Before(v.InitializedAt) })
	if len(running) >= 5 || slices.ContainsFunc(running, func(v Volume) bool { return v.SourceVolume == original }) {
		return refuse("CopyVolumesLimitExceeded", "You have reached the limit of volume copies in progress.")
	}
	return nil
}

// makeVolume is what CreateVolume and CopyVolumes share.
func (c *Cloud) makeVolume(r *request, v Volume, findSource func(*request, *Volume) (source, error)) (Volume, error) {
	token := tokenOf(r, v.Zone)
	if used, ok := c.tokens.rows[token]; ok && !r.flag("DryRun") && !c.triggered(IgnoreToken, used.scope(r, v.Zone)) {
		return c.replay(r, used, v.Zone)
	}
	from, err := findSource(r, &v)
	if err != nil {
		return v, err
	}
	if v, err = c.planVolume(r, v, from); err != nil {
		return v, err
	}
	if err := c.authorize(r, append(r.creating(v.target()), from.targets...)...); err != nil {
		return v, err
	}
	if err := cmp.Or(from.unready, c.checkZone(r, v.Zone), c.checkStorageQuota(v.ID, v.Shape)); err != nil {
		return v, err
	}
	v.ID = c.newID("vol")
	if v.Key != "" && c.triggered(Unencrypted, Fault{Action: r.action, Zone: v.Zone}) {
		v.Key = ""
	}
	if err := c.makeData(v, from.id); err != nil {
		return v, err
	}
	c.startCreate(r, v, from)
	if token != "" {
		c.tokens.put(token, usedToken{Volume: v.ID, Parameters: digest(r.params)})
		c.after(12*time.Hour, event{Kind: tokenExpired, ID: token})
	}
	v.Key = cmp.Or(r.text("KmsKeyId"), v.Key) // the reply echoes it unresolved
	return v, nil
}

func (c *Cloud) planVolume(r *request, v Volume, from source) (_ Volume, err error) {
	v.ID, v.State, v.Created = "*", Creating, c.now
	if v.Shape, err = r.shape(Shape{Type: "gp2", SizeGiB: from.sizeGiB}); err != nil {
		return v, err
	}
	v.DiskGiB = v.SizeGiB
	if v.Tags, err = r.tagsFor("volume"); err != nil {
		return v, err
	}
	token, named, byDefault := r.text("ClientToken"), r.text("KmsKeyId"), c.settings().EncryptByDefault
	switch {
	case len(token) > 64 || strings.ContainsFunc(token, func(r rune) bool { return r > 127 }):
		return v, badValue("The client token must be at most 64 ASCII characters.")
	case v.SizeGiB < from.sizeGiB:
		return v, badValue("Volume of %dGiB is smaller than '%s', expect size >= %dGiB", v.SizeGiB, from.id, from.sizeGiB)
	case named != "" && !r.flag("Encrypted"):
		return v, refuse("InvalidParameterDependency", "The parameter [KmsKeyId] requires the parameter Encrypted to be set.")
	case from.key != "" && v.SnapshotID != "" && r.has("Encrypted") && !r.flag("Encrypted"):
		return v, badCombination("An unencrypted volume cannot be created from an encrypted snapshot.")
	case named != "":
		v.Key = c.keyARN(named)
	case from.key != "" && (!byDefault || v.SourceVolume != ""):
		v.Key = from.key
	case byDefault || r.flag("Encrypted"):
		v.Key = c.defaultKey()
	}
	return v, nil
}

// startCreate schedules the create's outcome. EC2 checks the key only after it has
// answered, and a volume whose key fails just disappears.
func (c *Cloud) startCreate(r *request, v Volume, from source) {
	delay := c.delay(created, c.settings().Create)
	if from.id != "" {
		v.InitializedAt = c.now.Add(delay)
		if !v.FastRestored {
			v.InitializedAt = v.InitializedAt.Add(c.delay("initialized", c.settings().Initialize))
		}
	}
	c.putVolume(v)
	if !c.canEncrypt(r.caller, v.Key, from) {
		c.after(delay, event{Kind: vanished, ID: v.ID})
		c.queueFailureEvent("createVolume", v, delay)
		return
	}
	c.after(delay, event{Kind: created, ID: v.ID})
	if f, ok := c.trigger(Vanish, Fault{Action: r.action, Zone: v.Zone}); ok {
		c.after(delay+cmp.Or(f.After, time.Second), event{Kind: vanished, ID: v.ID})
	}
}

func (c *Cloud) canEncrypt(caller, key string, from source) bool {
	switch {
	case key == "":
		return true
	case !c.keyWorks(caller, key, "GenerateDataKeyWithoutPlaintext", "Decrypt"):
		return false
	case from.id == "" || from.key == key:
		return true
	case from.key == "":
		return c.keyWorks(caller, key, "CreateGrant")
	}
	return c.keyWorks(caller, from.key, "ReEncryptFrom") && c.keyWorks(caller, key, "ReEncryptTo", "CreateGrant")
}

func (c *Cloud) finishCreate(id string) {
	if v, ok := c.volumes.get(id); ok && v.State == Creating {
		v.State = Available
		c.putVolume(v)
	}
}

type usedToken struct{ Volume, Parameters string }

func (t usedToken) scope(r *request, zone string) Fault {
	return Fault{Action: r.action, Volume: t.Volume, Zone: zone}
}

// tokenOf is empty if the request has no token. Each zone has its own tokens.
func tokenOf(r *request, zone string) string {
	if r.text("ClientToken") == "" {
		return ""
	}
	return r.action + "/" + zone + "/" + r.text("ClientToken")
}

// digest stands for a request's parameters, whatever the order of its tags.
func digest(params url.Values) string {
	var parts []string
	for name := range params {
		switch tag, isKey := strings.CutSuffix(name, ".Key"); {
		case isKey:
			parts = append(parts, fmt.Sprintf("tag %q=%q", params.Get(name), params.Get(tag+".Value")))
		case !strings.HasSuffix(name, ".Value") && !strings.HasPrefix(name, "AvailabilityZone") && name != "DryRun":
			parts = append(parts, fmt.Sprintf("%q=%q", name, params.Get(name)))
		}
	}
	slices.Sort(parts)
	sum := sha256.Sum256([]byte(strings.Join(parts, "&")))
	return fmt.Sprintf("%x", sum[:16])
}

func (c *Cloud) replay(r *request, used usedToken, zone string) (Volume, error) {
	v, alive := c.volumes.get(used.Volume)
	asked := v
	asked.ID = "*"
	asked.Tags, _ = r.tagsFor("volume") // bad tags are a mismatch
	if err := c.authorize(r, r.creating(asked.target())...); err != nil {
		return v, err
	}
	deleted, differs := !alive || v.State == Deleting, used.Parameters != digest(r.params)
	switch scope := used.scope(r, zone); {
	case deleted && (!differs || !c.settings().CompareBeforeDeleted) && !c.triggered(PlainMismatch, scope):
		return v, refuse("IdempotentParameterMismatch", "The client token you have provided is associated with a resource that is already deleted. Please use a different client token.")
	case deleted, differs && !c.triggered(IgnoreMismatch, scope):
		return v, refuse("IdempotentParameterMismatch", "Parameters on this idempotent request are inconsistent with parameters used in previous request(s).")
	}
	return v, nil
}

func (c *Cloud) deleteVolume(r *request) (document, error) {
	v, err := c.volumes.find(r.text("VolumeId"))
	if err != nil {
		return nil, err
	}
	switch err := c.authorize(r, v.target()); {
	case err != nil:
		return nil, err
	case v.State == InUse:
		return nil, refuse("VolumeInUse", "Volume %s is currently attached to %s", v.ID, v.Attachments[0].Instance)
	case v.State != Available:
		return nil, refuse("IncorrectState", "The volume '%s' is '%s'.", v.ID, v.State)
	}
	c.startDelete(v)
	return done{true}, nil
}

func (c *Cloud) startDelete(v Volume) {
	v.State = Deleting
	c.putVolume(v)
	c.after(c.delay(vanished, c.settings().Delete), event{Kind: vanished, ID: v.ID})
}
