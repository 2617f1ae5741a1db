package kube

import (
	"context"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/berth-ebs/berth/internal/problem"
)

// Serves reports whether the cluster has an API, such as apps/v1. It is also true if the cluster does not say.
func (c *Client) Serves(ctx context.Context, groupVersion string) bool {
	return problem.KindOf(send(ctx, c.core.Get().AbsPath("/apis", groupVersion), nil, "look for "+groupVersion)) != problem.NotFound
}

// IsBefore reports whether the cluster is known to be older than Kubernetes 1.minor.
func (c *Client) IsBefore(ctx context.Context, minor int) bool {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var version struct{ Minor string }
	if body, err := c.core.Get().AbsPath("/version").DoRaw(ctx); err != nil || json.Unmarshal(body, &version) != nil {
		return false
	}
	n, err := strconv.Atoi(strings.TrimSuffix(version.Minor, "+")) // as EKS writes it
	return err == nil && n < minor
}
