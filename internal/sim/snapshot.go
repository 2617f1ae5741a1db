package sim

import (
	"fmt"
	"slices"
	"time"
)

// Snapshot is the stored state of a snapshot.
type Snapshot struct {
	ID, Volume       string
	State            State
	SizeGiB          int
	WrittenBytes     *int64 `json:",omitempty"` // nil if it was not measured
	Key              string `json:",omitempty"`
	Description      string `json:",omitempty"`
	Tags             Tags   `json:",omitempty"`
	Started          time.Time
	Due              time.Time `json:",omitzero"` // when it is to finish
	Finished         time.Time `json:",omitzero"`
	Set              string    `json:",omitempty"` // shared by the snapshots of one CreateSnapshots
	FastRestoreZones []string  `json:",omitempty"`
	Lock             Lock      `json:",omitzero"`
}

func (s Snapshot) clone() Snapshot {
	s.Tags, s.FastRestoreZones = s.Tags.clone(), slices.Clone(s.FastRestoreZones)
	return s
}

func (s Snapshot) terms() []term {
	terms := append(tagTerms(s.Tags), term{"volume-id", s.Volume})
	if s.Set != "" {
		terms = append(terms, inSet(s.Set))
	}
	if len(s.FastRestoreZones) > 0 {
		terms = append(terms, fastRestored)
	}
	return terms
}

func (c *Cloud) putSnapshot(s Snapshot) { write(c, c.snapshots, s.ID, &s) }

func (c *Cloud) deleteSnapshot(r *request) (document, error) {
	s, err := c.snapshots.find(r.text("SnapshotId"))
	if err != nil {
		return nil, err
	}
	if err := c.authorize(r, s.target()); err != nil {
		return nil, err
	}
	if c.now.Before(s.Lock.Expires) {
		return nil, refuse("SnapshotLocked", "The snapshot '%s' is locked until %s and cannot be deleted.", s.ID, timestamp(s.Lock.Expires))
	}
	write(c, c.snapshots, s.ID, nil)
	return done{true}, nil
}

type snapshotXML struct {
	ID          string       `xml:"snapshotId"`
	Volume      string       `xml:"volumeId"`
	State       State        `xml:"status"`
	Progress    string       `xml:"progress"`
	Size        int          `xml:"volumeSize"`
	FullSize    *int64       `xml:"fullSnapshotSizeInBytes,omitempty"`
	Started     string       `xml:"startTime"`
	Finished    string       `xml:"completionTime,omitempty"`
	Owner       string       `xml:"ownerId"`
	Description string       `xml:"description"`
	Encrypted   bool         `xml:"encrypted"`
	Key         string       `xml:"kmsKeyId,omitempty"`
	Tier        string       `xml:"storageTier"`
	Tags        *set[tagXML] `xml:"tagSet"`
}

// progress is the share of its time that a snapshot has had.
func (s Snapshot) progress(at time.Time) string {
	switch {
	case s.State == Completed:
		return "100%"
	case s.State != Pending || !s.Due.After(s.Started):
		return "0%"
	}
	return fmt.Sprintf("%d%%", min(max(int(100*at.Sub(s.Started).Seconds()/s.Due.Sub(s.Started).Seconds()), 0), 99))
}

func (s Snapshot) xml(at time.Time) snapshotXML {
	fullSize := s.WrittenBytes
	if s.State != Completed && fullSize != nil {
		fullSize = new(int64) // AWS does not say what it gives until then, so this is the answer most likely to mislead
	}
	return snapshotXML{
		s.ID, s.Volume, s.State, s.progress(at), s.SizeGiB, fullSize, timestamp(s.Started), timestamp(s.Finished),
		Account, s.Description, s.Key != "", s.Key, "standard", s.Tags.xml(),
	}
}

var snapshotFields = fields[Snapshot]{
	"snapshot-id": func(s *Snapshot) []string { return one(s.ID) },
	"volume-id":   func(s *Snapshot) []string { return one(s.Volume) },
	"status":      func(s *Snapshot) []string { return one(s.State) },
	"volume-size": func(s *Snapshot) []string { return one(s.SizeGiB) },
	"description": func(s *Snapshot) []string { return one(s.Description) },
	"encrypted":   func(s *Snapshot) []string { return one(s.Key != "") },
	"start-time":  func(s *Snapshot) []string { return one(timestamp(s.Started)) },
	"owner-id":    func(*Snapshot) []string { return one(Account) },
}

func (c *Cloud) describeSnapshots(r *request) (document, error) {
	owners := r.list("Owner")
	ours := len(owners) == 0 || slices.Contains(owners, "self") || slices.Contains(owners, Account)
	at := c.readTime(r.action)
	snapshots, next, err := search[Snapshot]{
		catalog: c.snapshots, maxPage: 1000, pagesFirst: true, at: at,
		fields: snapshotFields, indexed: []string{"volume-id"}, tags: func(s *Snapshot) Tags { return s.Tags },
		keep: func(*Snapshot) bool { return ours },
	}.run(c, r)
	return listed("snapshotSet", each(snapshots, func(s *Snapshot) snapshotXML { return s.xml(at) }), next), err
}

// Lock keeps a snapshot from being deleted.
type Lock struct {
	Mode                       string
	Created, CoolsOff, Expires time.Time
}

func (l Lock) state(now time.Time) string {
	switch {
	case !now.Before(l.Expires):
		return "expired"
	case now.Before(l.CoolsOff):
		return "compliance-cooloff"
	}
	return l.Mode
}

func (r *request) lock(now time.Time) (Lock, error) {
	lock := Lock{Mode: r.text("LockMode"), Created: now, Expires: r.time("ExpirationDate")}
	if r.has("LockDuration") {
		lock.Expires = now.UTC().AddDate(0, 0, r.number("LockDuration"))
	}
	hours, coolsOff := r.number("CoolOffPeriod"), r.has("CoolOffPeriod")
	switch days := lock.Expires.Sub(now).Hours() / 24; {
	case lock.Mode != "governance" && lock.Mode != "compliance":
		return lock, badValue("Value (%s) for parameter lockMode is invalid.", lock.Mode)
	case r.has("LockDuration") == r.has("ExpirationDate"):
		return lock, badCombination("Specify either LockDuration or ExpirationDate.")
	case days < 1 || days > 36500:
		return lock, badValue("A lock must last between 1 and 36500 days.")
	case coolsOff && lock.Mode == "governance":
		return lock, badCombination("CoolOffPeriod can be used only in compliance mode.")
	case coolsOff && (hours < 1 || hours > 72):
		return lock, badValue("CoolOffPeriod must be between 1 and 72 hours.")
	case coolsOff:
		lock.CoolsOff = now.Add(time.Duration(hours) * time.Hour)
	}
	return lock, nil
}

func (c *Cloud) lockSnapshot(r *request) (document, error) {
	s, err := c.snapshots.find(r.text("SnapshotId"))
	if err != nil {
		return nil, err
	}
	lock, err := r.lock(c.now)
	if err != nil {
		return nil, err
	}
	if err := c.authorize(r, s.target()); err != nil {
		return nil, err
	}
	if s.Lock.state(c.now) == "compliance" && (lock.state(c.now) != "compliance" || lock.Expires.Before(s.Lock.Expires)) {
		return nil, refuse("SnapshotLocked", "The snapshot '%s' is locked in compliance mode, and its lock can only be extended.", s.ID)
	}
	s.Lock = lock
	c.putSnapshot(s)
	return struct {
		ID       string `xml:"snapshotId"`
		State    string `xml:"lockState"`
		Days     int    `xml:"lockDuration,omitempty"`
		Hours    int    `xml:"coolOffPeriod,omitempty"`
		CoolsOff string `xml:"coolOffPeriodExpiresOn,omitempty"`
		Created  string `xml:"lockCreatedOn"`
		Expires  string `xml:"lockExpiresOn"`
	}{s.ID, lock.state(c.now), r.number("LockDuration"), r.number("CoolOffPeriod"), timestamp(lock.CoolsOff), timestamp(lock.Created), timestamp(lock.Expires)}, nil
}

type lockXML struct {
	ID      string `xml:"snapshotId"`
	Owner   string `xml:"ownerId"`
	State   string `xml:"lockState"`
	Created string `xml:"lockCreatedOn"`
	Expires string `xml:"lockExpiresOn"`
}

func (c *Cloud) describeLockedSnapshots(r *request) (document, error) {
	snapshots, next, err := search[Snapshot]{
		catalog: c.snapshots, maxPage: 1000, at: c.readTime(r.action),
		fields: fields[Snapshot]{"lock-state": func(s *Snapshot) []string { return one(s.Lock.state(c.now)) }},
		keep:   func(s *Snapshot) bool { return s.Lock.Mode != "" },
	}.run(c, r)
	return listed("snapshotSet", each(snapshots, func(s *Snapshot) lockXML {
		return lockXML{s.ID, Account, s.Lock.state(c.now), timestamp(s.Lock.Created), timestamp(s.Lock.Expires)}
	}), next), err
}
