package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apiresource "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// A PersistentVolume cannot be given another volume, and a bound claim cannot be given another PersistentVolume.
// So the PersistentVolume is saved, deleted, and made again under the same name.

const (
	// savedNamespace is not the claim's, because whoever can edit the saved copy chooses what an administrator then creates.
	savedNamespace = metav1.NamespaceSystem
	savedKey       = "persistentVolume"

	protectionFinalizer = "kubernetes.io/pv-protection"
	driverZoneLabel     = "topology." + volume.CSIDriver + "/zone"
	zoneIDLabel         = "topology.k8s.aws/zone-id"
)

func savedName(claim Claim) string { return "berth-replace-" + claim.UID }

func (c *Client) onSaved(request *rest.Request) *rest.Request {
	return request.Namespace(savedNamespace).Resource("configmaps")
}

// SaveVolume copies a claim's PersistentVolume into a ConfigMap, with the attempt that is about to delete it.
func (c *Client) SaveVolume(ctx context.Context, claim Claim, name string, attempt volume.AttemptID) error {
	object, err := c.getVolume(ctx, name)
	if err != nil {
		return err
	}
	object.ManagedFields = nil
	saved := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: savedName(claim)},
		Data:       map[string]string{savedKey: string(encode(object)), "claim": claim.String(), "attempt": string(attempt)},
	}
	what := "save the PersistentVolume " + name + " in the ConfigMap " + savedNamespace + "/" + saved.Name
	if err = send(ctx, c.onSaved(c.core.Post()).Body(saved), nil, what); problem.KindOf(err) == problem.Conflict {
		err = send(ctx, c.onSaved(c.core.Put()).Name(saved.Name).Body(saved), nil, what)
	}
	return err
}

// SavedVolume is [problem.NotFound] if the claim has none.
func (c *Client) SavedVolume(ctx context.Context, claim Claim) (VolumeState, error) {
	object, err := c.getSaved(ctx, claim)
	v, _ := toVolumeState(object)
	return v, err
}

func (c *Client) getSaved(ctx context.Context, claim Claim) (*corev1.PersistentVolume, error) {
	saved, object := &corev1.ConfigMap{}, &corev1.PersistentVolume{}
	where := "the ConfigMap " + savedNamespace + "/" + savedName(claim)
	if err := send(ctx, c.onSaved(c.core.Get()).Name(savedName(claim)), saved, "get "+where); err != nil {
		return object, err
	}
	if err := json.Unmarshal([]byte(saved.Data[savedKey]), object); err != nil || object.Spec.ClaimRef == nil || handleOf(object) == "" {
		return object, problem.Refused.Errorf("%s does not hold the claim's PersistentVolume", where).Remedyf("undo the edit to it")
	}
	return object, nil
}

// ForgetSavedVolume succeeds if there is none.
func (c *Client) ForgetSavedVolume(ctx context.Context, claim Claim) error {
	return problem.NotFound.Ignore(send(ctx, c.onSaved(c.core.Delete()).Name(savedName(claim)), nil, "delete the ConfigMap "+savedName(claim)))
}

// CheckMayReplace asks whether this user may do all that replacing a PersistentVolume takes.
func (c *Client) CheckMayReplace(ctx context.Context) error {
	return c.checkMay(ctx, "PersistentVolumes, and ConfigMaps in "+savedNamespace, []fields{
		{"verb": "create", "resource": "persistentvolumes"}, {"verb": "patch", "resource": "persistentvolumes"}, {"verb": "delete", "resource": "persistentvolumes"},
		{"verb": "list", "resource": "volumeattachments", "group": storagev1.GroupName},
		{"verb": "create", "resource": "configmaps", "namespace": savedNamespace}, {"verb": "update", "resource": "configmaps", "namespace": savedNamespace},
		{"verb": "get", "resource": "configmaps", "namespace": savedNamespace}, {"verb": "delete", "resource": "configmaps", "namespace": savedNamespace},
	}...)
}

func (c *Client) checkMay(ctx context.Context, change string, all ...fields) error {
	for _, asked := range all {
		var review struct{ Status struct{ Allowed bool } }
		request := fields{"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview", "spec": fields{"resourceAttributes": asked}}
		body, err := c.core.Post().AbsPath("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews").Body(encode(request)).Timeout(requestTimeout).DoRaw(ctx)
		if err := cmp.Or(err, json.Unmarshal(body, &review)); err != nil {
			return explain("review this user's access", err)
		} else if !review.Status.Allowed {
			return problem.Denied.Errorf("this user may not %s %s", asked["verb"], asked["resource"]).Remedyf("use one who may change %s", change)
		}
	}
	return nil
}

// DeleteBoundVolume takes a step towards deleting a PersistentVolume although its claim exists. Repeat it until that is gone.
// The attacher's finalizer stays, since the attacher finds the volume to detach by the PersistentVolume's name.
func (c *Client) DeleteBoundVolume(ctx context.Context, v VolumeState) error {
	object, err := c.getVolume(ctx, v.Name)
	switch {
	case err != nil:
		return err
	case object.UID != v.uid || object.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimRetain:
		return problem.Conflict.Errorf("the PersistentVolume %s has just changed", v.Name)
	case object.DeletionTimestamp == nil:
		options := &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &object.ResourceVersion}}
		return send(ctx, c.core.Delete().Resource("persistentvolumes").Name(v.Name).Body(options), nil, "delete the PersistentVolume "+v.Name)
	case !slices.Contains(object.Finalizers, protectionFinalizer):
		return nil
	}
	others := slices.DeleteFunc(object.Finalizers, func(name string) bool { return name == protectionFinalizer })
	patch := fields{"metadata": fields{"resourceVersion": object.ResourceVersion, "finalizers": others}}
	return send(ctx, c.core.Patch(types.MergePatchType).Resource("persistentvolumes").Name(v.Name).Body(encode(patch)), nil, "release the PersistentVolume "+v.Name)
}

// RecreateVolume makes a claim's saved PersistentVolume again, for another volume and still on hold.
func (c *Client) RecreateVolume(ctx context.Context, claim Claim, successor volume.Volume) error {
	saved, err := c.getSaved(ctx, claim)
	if err != nil {
		return err
	}
	return send(ctx, c.core.Post().Resource("persistentvolumes").Body(withVolume(saved, successor)), nil, "create the PersistentVolume "+saved.Name)
}

// withVolume also turns an in-tree PersistentVolume into a CSI one.
func withVolume(old *corev1.PersistentVolume, v volume.Volume) *corev1.PersistentVolume {
	pv := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: old.Name, Labels: old.Labels, Annotations: old.Annotations, OwnerReferences: old.OwnerReferences}, Spec: old.Spec}
	spec := &pv.Spec
	if inTree := spec.AWSElasticBlockStore; inTree != nil {
		spec.AWSElasticBlockStore, spec.CSI = nil, &corev1.CSIPersistentVolumeSource{Driver: volume.CSIDriver, FSType: inTree.FSType, ReadOnly: inTree.ReadOnly}
		if inTree.Partition != 0 {
			spec.CSI.VolumeAttributes = map[string]string{"partition": strconv.Itoa(int(inTree.Partition))}
		}
		if delete(pv.Annotations, "pv.kubernetes.io/migrated-to"); pv.Annotations[provisionedByAnnotation] != "" {
			pv.Annotations[provisionedByAnnotation] = volume.CSIDriver
		}
	}
	spec.CSI.VolumeHandle, spec.CSI.VolumeAttributes = string(v.ID), volume.Tags(spec.CSI.VolumeAttributes).With(volume.AttributeOrigin, string(volume.OriginCopy))
	spec.Capacity = corev1.ResourceList{corev1.ResourceStorage: *apiresource.NewQuantity(int64(v.Size.Bytes()), apiresource.BinarySI)}
	spec.PersistentVolumeReclaimPolicy, spec.ClaimRef.ResourceVersion = corev1.PersistentVolumeReclaimRetain, ""
	spec.NodeAffinity = inZone(spec.NodeAffinity, v.Zone)

	delete(pv.Annotations, AssumeNewAnnotation)
	delete(pv.Labels, corev1.LabelFailureDomainBetaZone)
	if hold := parseHold(pv.Annotations[heldKey]); hold != nil && hold.Zone != "" {
		hold.Zone = v.Zone
		pv.Annotations[heldKey] = string(encode(hold))
	}
	return pv
}

// inZone replaces every way of naming a zone with the standard label, and keeps any other requirement.
func inZone(affinity *corev1.VolumeNodeAffinity, zone volume.Zone) *corev1.VolumeNodeAffinity {
	terms := []corev1.NodeSelectorTerm{{}}
	if affinity != nil && affinity.Required != nil {
		terms = affinity.Required.NodeSelectorTerms
	}
	replaced := []string{corev1.LabelTopologyZone, corev1.LabelFailureDomainBetaZone, corev1.LabelFailureDomainBetaRegion, driverZoneLabel, zoneIDLabel}
	for i, term := range terms {
		others := slices.DeleteFunc(term.MatchExpressions, func(r corev1.NodeSelectorRequirement) bool { return slices.Contains(replaced, r.Key) })
		terms[i].MatchExpressions = slices.Concat(others, []corev1.NodeSelectorRequirement{{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{string(zone)}}})
	}
	return &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: terms}}
}
