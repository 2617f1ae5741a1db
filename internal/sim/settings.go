package sim

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Settings shape the cloud. The zero value is quick: nothing takes time, lags
// or is rate limited.
type Settings struct {
	Seed    uint64
	Latency time.Duration // of every EC2 and KMS call: half before it takes effect, half after

	// Medians of log-normal delays, which Sigma spreads; at 0 they are exact.
	Create, Attach, Detach, Delete time.Duration
	Modify, Optimize               time.Duration // the stays in modifying and in optimizing
	Snapshot                       time.Duration // the stay in pending, before any data is sent
	Initialize                     time.Duration // of a restore or a copy
	InstanceChange                 time.Duration // the stay in pending, stopping or shutting-down
	Sigma                          float64

	// SnapshotRate is how fast a snapshot sends the blocks that have changed since the last, in MiB/s. At 0 that takes no time.
	SnapshotRate float64

	DiskArrival time.Duration // from attached to the disk; negative puts the disk first
	DiskResize  time.Duration // from optimizing to the disk's new size

	// ReadLag is how old a Describe's view is, and ReadLagFor overrides it by
	// action. With Flicker each call draws an age up to that, so reads go back
	// in time and the two Describes disagree.
	ReadLag    time.Duration
	ReadLagFor map[string]time.Duration
	Flicker    bool
	// PageSize, if set, cuts pages short, and puts an empty one between them.
	PageSize int

	// What AWS does here is not known.
	PageBeforeFilter     bool // DescribeVolumes cuts its pages before it filters them, as DescribeSnapshots does
	CompareBeforeDeleted bool // a deleted volume's token, with other parameters, gets the answer of a mismatch
	StrictExclusions     bool // CreateSnapshots refuses to exclude a volume that is not attached to the instance
	// StatusDelay is how long a new volume has no status.
	StatusDelay time.Duration

	Throttle       bool              // apply AWS's token buckets
	RateMultiplier float64           // scales those buckets; 0 means 1
	Buckets        map[string]Bucket // by action; these apply even without Throttle
	// Rations applies the limits on how often: four modifications a day, 15 s
	// between snapshots, and the caps on pending snapshots and copies.
	Rations bool
	// The region's quotas: of snapshots, and of GiB for each volume type. At 0 there is none.
	SnapshotQuota, StorageQuota int

	EncryptByDefault bool
	DefaultKey       string // alias/aws/ebs if empty

	// ControlPlaneOnly keeps no data and plugs no disks, as in memory.
	ControlPlaneOnly bool
}

// Bucket is a token bucket.
type Bucket struct {
	Size   int
	Refill float64 // each second
}

// Realistic returns AWS's usual delays, lag and limits.
func Realistic() Settings { return Settings{}.WithRealism() }

// WithRealism returns the settings with AWS's usual delays, lag and limits.
func (s Settings) WithRealism() Settings {
	s.Latency, s.Sigma = 50*time.Millisecond, 0.4
	s.Create, s.Attach, s.Detach, s.Delete = 2*time.Second, 1500*time.Millisecond, 4*time.Second, time.Second
	s.Modify, s.Optimize = 2*time.Second, 5*time.Minute
	s.Snapshot, s.Initialize, s.InstanceChange = 20*time.Second, time.Minute, 15*time.Second
	s.SnapshotRate = 50
	s.DiskArrival, s.DiskResize = 100*time.Millisecond, 500*time.Millisecond
	s.ReadLag, s.Flicker = 500*time.Millisecond, true
	s.Throttle, s.Rations = true, true
	return s
}

func (s Settings) clone() Settings {
	s.ReadLagFor, s.Buckets = maps.Clone(s.ReadLagFor), maps.Clone(s.Buckets)
	return s
}

func (s Settings) longestLag() time.Duration {
	longest := max(s.ReadLag, 0)
	for _, lag := range s.ReadLagFor {
		longest = max(longest, lag)
	}
	return longest
}

// Settings returns the settings in force.
func (c *Cloud) Settings() (s Settings) {
	c.view(func() { s = c.settings().clone() })
	return s
}

// Configure changes the settings. Transitions under way keep their times, and
// a new read lag hides only what changes from now on.
func (c *Cloud) Configure(change func(*Settings)) error {
	return c.transact(func() error {
		account := c.account()
		account.Settings = account.Settings.clone()
		change(&account.Settings)
		c.accounts.put(Account, account)
		return nil
	})
}

// readTime picks the moment that a Describe shows.
func (c *Cloud) readTime(action string) time.Time {
	s := c.settings()
	lag, ok := s.ReadLagFor[action]
	if !ok {
		lag = s.ReadLag
	}
	if s.Flicker && lag > 0 {
		c.reads++
		// Half of all reads are fresh, so that old and new keep alternating.
		lag = max(0, time.Duration(c.random("read", c.reads).Int64N(2*int64(lag)))-lag)
	}
	return c.now.Add(-max(lag, 0))
}

// Setting is one of the [Settings] as people write it.
type Setting struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	Help  string `json:"help"`

	set func(text string) error
}

func setting[T any](name string, field *T, parse func(string) (T, error), help string) Setting {
	return Setting{Name: name, Value: fmt.Sprint(*field), Help: help, set: func(text string) error {
		value, err := parse(text)
		if err == nil {
			*field = value
		}
		return err
	}}
}

// List returns every setting, with those for single actions that are in force.
func (s *Settings) List() []Setting {
	list := []Setting{
		setting("seed", &s.Seed, parseWhole[uint64], "seeds delays and read lag"),
		setting("latency", &s.Latency, parseDelay, "of each EC2 and KMS call"),
		setting("create", &s.Create, parseDelay, "median time in creating"),
		setting("attach", &s.Attach, parseDelay, "median time in attaching"),
		setting("detach", &s.Detach, parseDelay, "median time in detaching"),
		setting("delete", &s.Delete, parseDelay, "median time in deleting"),
		setting("modify", &s.Modify, parseDelay, "median time in modifying"),
		setting("optimize", &s.Optimize, parseDelay, "median time in optimizing"),
		setting("snapshot", &s.Snapshot, parseDelay, "median time that a snapshot is pending, before it sends data"),
		setting("snapshot-rate", &s.SnapshotRate, upTo(1e6), "MiB/s at which a snapshot sends changed blocks; 0 means at once"),
		setting("initialize", &s.Initialize, parseDelay, "median time to load a restore or copy"),
		setting("instance-change", &s.InstanceChange, parseDelay, "median time to start, stop or terminate"),
		setting("sigma", &s.Sigma, upTo(5), "log-normal spread of those times"),
		setting("disk-arrival", &s.DiskArrival, parseOffset, "from attached to the disk; may be negative"),
		setting("disk-resize", &s.DiskResize, parseDelay, "from optimizing to the disk's new size"),
		setting("read-lag", &s.ReadLag, parseDelay, "age of what Describes show; read-lag.ACTION for one"),
		setting("flicker", &s.Flicker, parseSwitch, "each read draws its own age, up to read-lag"),
		setting("page-size", &s.PageSize, parseWhole[int], "cut pages short, with empty ones between"),
		setting("page-before-filter", &s.PageBeforeFilter, parseSwitch, "DescribeVolumes cuts pages before it filters"),
		setting("compare-before-deleted", &s.CompareBeforeDeleted, parseSwitch, "a token's parameters are compared before its volume is looked for"),
		setting("strict-exclusions", &s.StrictExclusions, parseSwitch, "CreateSnapshots refuses to exclude a volume that is not attached"),
		setting("status-delay", &s.StatusDelay, parseDelay, "time for which a new volume has no status"),
		setting("throttle", &s.Throttle, parseSwitch, "AWS's token buckets; bucket.ACTION=SIZE/REFILL for one"),
		setting("rate-multiplier", &s.RateMultiplier, upTo(1e6), "scales AWS's buckets; 0 means 1"),
		setting("rations", &s.Rations, parseSwitch, "limits on modifications, snapshots and copies"),
		setting("snapshot-quota", &s.SnapshotQuota, parseWhole[int], "the most snapshots; 0 means no limit"),
		setting("storage-quota", &s.StorageQuota, parseWhole[int], "the most GiB of each volume type; 0 means no limit"),
		setting("encrypt-by-default", &s.EncryptByDefault, parseSwitch, "encrypt every new volume"),
		setting("default-key", &s.DefaultKey, func(text string) (string, error) { return text, nil }, "the key when none is named; alias/aws/ebs if empty"),
		setting("control-plane-only", &s.ControlPlaneOnly, parseSwitch, "keep no data and plug no disks"),
	}
	for _, action := range slices.Sorted(maps.Keys(s.ReadLagFor)) {
		list = append(list, Setting{Name: "read-lag." + action, Value: s.ReadLagFor[action].String()})
	}
	for _, action := range slices.Sorted(maps.Keys(s.Buckets)) {
		b := s.Buckets[action]
		list = append(list, Setting{Name: "bucket." + action, Value: fmt.Sprintf("%d/%v", b.Size, b.Refill)})
	}
	return list
}

// Set applies one NAME=VALUE.
func (s *Settings) Set(assignment string) error {
	name, value, ok := strings.Cut(assignment, "=")
	if !ok {
		return fmt.Errorf("%.60q is not NAME=VALUE", assignment)
	}
	name = strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), "_", "-")
	if err := s.set(name, strings.TrimSpace(value)); err != nil {
		return fmt.Errorf("%.60q: %w", assignment, err)
	}
	return nil
}

func (s *Settings) set(name, value string) error {
	if action, ok := strings.CutPrefix(name, "read-lag."); ok {
		return setForAction(&s.ReadLagFor, action, value, parseDelay)
	}
	if action, ok := strings.CutPrefix(name, "bucket."); ok {
		return setForAction(&s.Buckets, action, value, parseBucket)
	}
	for _, known := range s.List() {
		if known.Name == name {
			return known.set(value)
		}
	}
	return errors.New("there is no such setting")
}

// setForAction removes the action's entry if the text is empty.
func setForAction[T any](byAction *map[string]T, name, text string, parse func(string) (T, error)) error {
	action, err := findAction(name)
	if err != nil || text == "" {
		delete(*byAction, action)
		return err
	}
	value, err := parse(text)
	if err != nil {
		return err
	}
	if *byAction == nil {
		*byAction = map[string]T{}
	}
	(*byAction)[action] = value
	return nil
}

func parseOffset(text string) (time.Duration, error) {
	d, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(text, " ", "")))
	if err != nil || d.Abs() > 1000*time.Hour {
		return 0, errors.New("expected a time such as 500ms or 2s, up to 1000h")
	}
	return d, nil
}

func parseDelay(text string) (time.Duration, error) {
	d, err := parseOffset(text)
	if d < 0 {
		return 0, errors.New("the time cannot be negative")
	}
	return d, err
}

func parseWhole[T int | uint64](text string) (T, error) {
	n, err := strconv.ParseUint(text, 10, 64)
	if err != nil || T(n) < 0 {
		return 0, errors.New("expected a whole number")
	}
	return T(n), nil
}

func upTo(most float64) func(string) (float64, error) {
	return func(text string) (float64, error) {
		if n, err := strconv.ParseFloat(text, 64); err == nil && n >= 0 && n <= most {
			return n, nil
		}
		return 0, fmt.Errorf("expected a number from 0 to %.0f", most)
	}
}

func parseSwitch(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "on", "yes", "1":
		return true, nil
	case "false", "off", "no", "0":
		return false, nil
	}
	return false, errors.New("expected true or false")
}

func parseBucket(text string) (Bucket, error) {
	sizeText, refillText, _ := strings.Cut(text, "/")
	size, sizeErr := parseWhole[int](strings.TrimSpace(sizeText))
	refill, refillErr := upTo(1e9)(strings.TrimSpace(refillText))
	if sizeErr != nil || refillErr != nil {
		return Bucket{}, errors.New("expected a size and a refill each second, such as 100/20")
	}
	return Bucket{size, refill}, nil
}
