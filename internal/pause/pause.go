// Package pause is a sleep that a context can end.
package pause

import (
	"context"
	"time"
)

// For waits, and returns the context's error if that has ended.
func For(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}
