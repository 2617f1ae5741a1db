//go:build compat

package compat

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/preflight"
	"github.com/berth-ebs/berth/internal/preflight/chart"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/testenv/kubetest"
)

// preflightOf returns what preflight finds in the values of a trial, on an empty cluster with the trial's APIs.
func preflightOf(t *testing.T, tr trial) (found []preflight.Finding) {
	api := kubetest.New(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		group, resource := path.Split(strings.TrimPrefix(r.URL.Path, "/apis/"))
		served := slices.ContainsFunc(tr.cluster.apis, func(name string) bool { return strings.HasPrefix(name+"/", group) })
		switch {
		case r.URL.Path == "/version":
			fmt.Fprintf(w, `{"minor": %q}`, strings.Split(tr.cluster.version, ".")[1])
		case served && group == "monitoring.coreos.com/":
		case !served && (resource == "volumeattributesclasses" || resource == "volumesnapshotclasses"):
			http.NotFound(w, r)
		default:
			api.ServeHTTP(w, r)
		}
	}))
	defer server.Close()
	checker := preflight.Checker{
		Cluster:   testenv.Value(kube.NewForAccess(&rest.Config{Host: server.URL}, "kube-system")),
		ReadFlags: func([]string) (preflight.Flags, error) { return preflight.Flags{}, nil }, // the chart does not judge them
	}
	for _, file := range tr.files {
		checker.Values = testenv.Value(chart.Parse(readFile(t, file))).Over(checker.Values)
	}
	return testenv.Value(checker.Check(t.Context())).Findings
}

func TestPreflightFindsNothingInTheAWSChartsDefaults(t *testing.T) {
	for _, c := range clusters {
		if found := preflightOf(t, trial{cluster: c, files: []string{filepath.Join(*peerChart, "values.yaml")}}); len(found) > 0 {
			t.Errorf("on %s: %+v", c.name, found)
		}
	}
}

func TestPreflightForeseesWhatTheChartsDo(t *testing.T) {
	testenv.NeedPrograms(t, "helm")
	everyRelease := readList(t, guide)
	everyRelease.rows = slices.DeleteFunc(everyRelease.rows, func(r row) bool { return len(r.conditions) > 0 })
	for _, tr := range append(fileTrials(t), blankTrials(t, readPeer(t, *peerChart))...) {
		if tr.cluster.name == "helm template" || slices.Contains([]string{"image", "image.repository", "image.tag"}, tr.blank) {
			continue // preflight is for an upgrade, which knows the cluster and sets the image
		}
		t.Run(tr.name, func(t *testing.T) {
			t.Parallel()
			found := preflightOf(t, tr)
			has := func(kind preflight.Kind) bool {
				return slices.ContainsFunc(found, func(f preflight.Finding) bool { return f.Kind == kind })
			}
			ours, ourErr := render(ourChart, tr)
			if isRefusal(ourErr) != has(preflight.RefusedValue) {
				t.Fatalf("Helm says %v, and preflight %+v", ourErr, found)
			}
			if tr.blank != "" { // its optional parts always differ
				return
			}
			theirs, theirErr := render(*peerChart, tr)
			if ourErr != nil || theirErr != nil {
				return
			}
			var own []string
			for _, d := range differences(theirs, ours) {
				if !everyRelease.allows(nil, d.String()) {
					own = append(own, d.String())
				}
			}
			if (len(own) > 0) != has(preflight.Value) {
				t.Errorf("the charts differ in %q, and preflight finds %+v", own, found)
			}
		})
	}
}
