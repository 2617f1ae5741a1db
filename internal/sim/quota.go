package sim

// EC2 checks quotas after it has authorized a call, so a dry run does not show that one is spent.

func (c *Cloud) checkSnapshotQuota(more int) error {
	if quota := c.settings().SnapshotQuota; quota > 0 && len(c.snapshots.having(term{}))+more > quota {
		return refuse("SnapshotLimitExceeded", "The maximum number of snapshots (%d) has been reached.", quota)
	}
	return nil
}

// checkStorageQuota fails if there is no room for a volume, new or changed, to have this shape.
func (c *Cloud) checkStorageQuota(id string, shape Shape) error {
	quota, used := c.settings().StorageQuota, shape.SizeGiB
	if quota == 0 {
		return nil
	}
	for _, v := range c.volumes.having(term{}) {
		if v.ID != id && v.Type == shape.Type {
			used += v.SizeGiB
		}
	}
	if used > quota {
		return refuse("VolumeLimitExceeded", "You have exceeded your maximum %s storage limit of %d GiB in this region.", shape.Type, quota)
	}
	return nil
}
