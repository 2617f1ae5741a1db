// Package pause is a sleep that a context can end.
package pause

import (
	"context"
	"time"
)

// For waits, and reports whether the context is still live.
func For(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
