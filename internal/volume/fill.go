package volume

import "time"

// Usage is what a file system holds, and has room for.
type Usage struct {
	Size, Used, Available Bytes
	Inodes, UsedInodes    int64
}

// SpaceUsed counts as df does, without the space that is reserved for root.
func (u Usage) SpaceUsed() Percent { return share(u.Used, u.Used+u.Available) }

// InodesUsed is zero for a file system that has no limit on them.
func (u Usage) InodesUsed() Percent { return share(u.UsedInodes, u.Inodes) }

func share[Amount ~int64](part, whole Amount) Percent {
	if whole <= 0 {
		return 0
	}
	return 100 * Percent(part) / Percent(whole)
}

// Fill is how full a file system is and how fast it fills, as shares of its size. Each is of space or of inodes, whichever is more.
type Fill struct {
	Used Percent
	// PerHour is the rate over the last half hour to an hour, and RecentPerHour over the last few minutes.
	PerHour, RecentPerHour Percent
}

// A FillMeter works out the rates from one file system's measurements. The zero value has had none.
type FillMeter struct{ long, recent window }

// Observe takes a measurement.
func (m *FillMeter) Observe(now time.Time, u Usage) Fill {
	return Fill{max(u.SpaceUsed(), u.InodesUsed()), m.long.rate(now, u, 30*time.Minute), m.recent.rate(now, u, 2*time.Minute)}
}

// A window keeps two measurements, so that the older is always one to two spans old.
type window struct{ older, newer measurement }

type measurement struct {
	at     time.Time
	used   Bytes
	inodes int64
}

func (w *window) rate(now time.Time, u Usage, span time.Duration) Percent {
	latest := measurement{now, u.Used, u.UsedInodes}
	if w.older.at.IsZero() {
		w.older, w.newer = latest, latest
	} else if now.Sub(w.newer.at) >= span {
		w.older, w.newer = w.newer, latest
	}
	gained := max(share(u.Used-w.older.used, u.Used+u.Available), share(u.UsedInodes-w.older.inodes, u.Inodes), 0)
	return gained / Percent(max(now.Sub(w.older.at), time.Minute).Hours()) // one write is no rate
}
