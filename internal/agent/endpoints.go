package agent

import (
	"fmt"
	"net/http"

	"github.com/berth-ebs/berth/internal/spelling"
)

// Probes serves /healthz and /readyz.
func (a *Agent) Probes() *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		a.Report() // which would hang if the agent did
		fmt.Fprintln(w, "ok")
	})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		report, status := a.Report(), http.StatusServiceUnavailable
		if report.Ready {
			status = http.StatusOK
		}
		http.Error(w, spelling.Printable(report.Summary()), status)
	})
	return mux
}
