package kube

import (
	"context"
	"encoding/json"
	"path"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// listAt is [resource.list] for a kind that is read too seldom to link its API group in. Object
// needs only the fields that are read. It is [problem.NotFound] if the cluster does not serve the path.
func listAt[Object, Value any](ctx context.Context, c *Client, at string, convert func(Object) (_ Value, ours bool)) (values []Value, _ error) {
	for next := ""; ; {
		var page struct {
			Metadata metav1.ListMeta
			Items    []Object
		}
		if err := c.readPage(ctx, at, next, &page); err != nil {
			return nil, explain("list "+path.Base(at), err)
		}
		for _, object := range page.Items {
			if value, ours := convert(object); ours {
				values = append(values, value)
			}
		}
		if next = page.Metadata.Continue; next == "" {
			return values, nil
		}
	}
}

func (c *Client) readPage(ctx context.Context, at, next string, into any) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request := c.core.Get().AbsPath(at).Param("limit", strconv.Itoa(itemsPerPage))
	if next != "" {
		request = request.Param("continue", next)
	}
	result := request.Do(ctx)
	if err := result.Error(); err != nil {
		return err
	}
	body, _ := result.Raw()
	return json.Unmarshal(body, into)
}
