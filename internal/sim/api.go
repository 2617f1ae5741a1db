package sim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/time/rate"
)

type handler func(*Cloud, *request) (document, error)

// handlerFor authorizes the calls in ec2Reads. The handlers in ec2Writes call authorize
// themselves, once they know the resources and before they change anything.
var (
	ec2Reads = map[string]handler{
		"DescribeAvailabilityZones":    (*Cloud).describeZones,
		"DescribeFastSnapshotRestores": (*Cloud).describeFastRestores,
		"DescribeInstanceTypes":        (*Cloud).describeInstanceTypes,
		"DescribeInstances":            (*Cloud).describeInstances,
		"DescribeLockedSnapshots":      (*Cloud).describeLockedSnapshots,
		"DescribeSnapshots":            (*Cloud).describeSnapshots,
		"DescribeTags":                 (*Cloud).describeTags,
		"DescribeVolumeStatus":         (*Cloud).describeVolumeStatus,
		"DescribeVolumes":              (*Cloud).describeVolumes,
		"DescribeVolumesModifications": (*Cloud).describeModifications,
		"GetEbsDefaultKmsKeyId":        (*Cloud).getDefaultKey,
		"GetEbsEncryptionByDefault":    (*Cloud).getEncryptionByDefault,
	}
	ec2Writes = map[string]handler{
		"AttachVolume":               (*Cloud).attachVolume,
		"CopyVolumes":                (*Cloud).copyVolumes,
		"CreateSnapshot":             (*Cloud).createSnapshot,
		"CreateSnapshots":            (*Cloud).createSnapshots,
		"CreateTags":                 (*Cloud).createTags,
		"CreateVolume":               (*Cloud).createVolume,
		"DeleteSnapshot":             (*Cloud).deleteSnapshot,
		"DeleteTags":                 (*Cloud).deleteTags,
		"DeleteVolume":               (*Cloud).deleteVolume,
		"DetachVolume":               (*Cloud).detachVolume,
		"EnableFastSnapshotRestores": (*Cloud).enableFastRestores,
		"LockSnapshot":               (*Cloud).lockSnapshot,
		"ModifyInstanceAttribute":    (*Cloud).modifyInstanceAttribute,
		"ModifyVolume":               (*Cloud).modifyVolume,
	}
)

// Actions lists the actions that the simulator has, EC2's, KMS's and SQS's.
func Actions() []string {
	actions := slices.AppendSeq(slices.AppendSeq([]string{describeKey, receiveMessage, deleteMessage}, maps.Keys(ec2Reads)), maps.Keys(ec2Writes))
	slices.Sort(actions)
	return actions
}

// findAction reads an action as people type it, such as ec2:attachvolume.
func findAction(name string) (string, error) {
	bare := name[strings.Index(name, ":")+1:]
	for _, action := range Actions() {
		if strings.EqualFold(action, bare) {
			return action, nil
		}
	}
	return "", fmt.Errorf("the simulator has no action %q; it has %s", name, strings.Join(Actions(), ", "))
}

func (c *Cloud) handlerFor(r *request) handler {
	if r.service == "sqs" {
		return queueActions[r.action]
	}
	if r.service == "kms" {
		if r.action == describeKey {
			return (*Cloud).describeKey
		}
		return nil
	}
	read, ok := ec2Reads[r.action]
	if !ok {
		return ec2Writes[r.action]
	}
	return func(c *Cloud, r *request) (document, error) {
		if err := c.authorize(r, target{arn: "*"}); err != nil {
			return nil, err
		}
		return read(c, r)
	}
}

// call takes a request through throttling and faults to its handler.
func (c *Cloud) call(r *request) (doc document, lost bool, err error) {
	handle := c.handlerFor(r)
	switch {
	case r.caller == "":
		return nil, false, refuse("AuthFailure", "AWS was not able to validate the provided access credentials")
	case handle == nil:
		return nil, false, notImplemented(fmt.Sprintf("the action %s:%s", r.service, r.action))
	}
	err = c.transact(func() error {
		if err := c.throttle(r); err != nil {
			return err
		}
		if f, ok := c.trigger(Fail, r.scope()); ok {
			return &apiError{cmp.Or(f.Code, "InternalError"), cmp.Or(f.Message, "An error was injected into the simulator.")}
		}
		doc, err = handle(c, r)
		lost = c.triggered(LoseReply, r.scope())
		return err
	})
	return doc, lost, err
}

// throttle counts the call, and refuses it if its bucket is empty.
func (c *Cloud) throttle(r *request) error {
	calls := c.calls[r.action]
	defer func() { c.calls[r.action] = calls }()
	calls.Total++
	if !c.triggered(Throttle, r.scope()) && c.takeToken(r) {
		return nil
	}
	calls.Throttled++
	if r.service != "ec2" {
		return refuse("ThrottlingException", "Rate exceeded")
	}
	return refuse("RequestLimitExceeded", "Request limit exceeded. Account %s has been throttled on ec2:%s because it exceeded its request rate limit.", Account, r.action)
}

func (c *Cloud) takeToken(r *request) bool {
	s, name := c.settings(), r.action
	bucket, overridden := s.Buckets[name]
	if !overridden {
		if !s.Throttle || r.service != "ec2" {
			return true
		}
		name, bucket = awsBucket(r)
		scale := cmp.Or(s.RateMultiplier, 1)
		bucket = Bucket{max(1, int(float64(bucket.Size)*scale)), bucket.Refill * scale}
	}
	limiter := c.limiters[name]
	if limiter == nil || limiter.Burst() != bucket.Size || limiter.Limit() != rate.Limit(bucket.Refill) {
		limiter = rate.NewLimiter(rate.Limit(bucket.Refill), bucket.Size)
		c.limiters[name] = limiter
	}
	return limiter.AllowN(c.now, 1)
}

func awsBucket(r *request) (name string, bucket Bucket) {
	isListing := slices.Contains([]string{"DescribeVolumes", "DescribeInstances", "DescribeSnapshots"}, r.action)
	if isListing && !r.has("Filter.1.Name") && !r.has("MaxResults") && !r.has("NextToken") {
		return r.action + " unfiltered", Bucket{50, 10}
	}
	return r.action, BucketOf(r.action)
}

// BucketOf returns the token bucket that AWS documents for an action.
func BucketOf(action string) Bucket {
	switch action {
	case "CreateVolume", "DeleteVolume", "CreateSnapshot", "DeleteSnapshot":
		return Bucket{100, 5}
	case "CreateTags", "DeleteTags":
		return Bucket{100, 10}
	}
	if ec2Reads[action] != nil {
		return Bucket{100, 20}
	}
	return Bucket{50, 5}
}
