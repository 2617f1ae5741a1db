package cli

import (
	"cmp"
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/berth-ebs/berth/internal/version"
)

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		GroupID: groupServices,
		Short:   "Print the version and commit",
		Example: `  berth version
  berth version --json`,
		Args: arguments(),
		RunE: func(*cobra.Command, []string) error {
			b := version.Current()
			return report(a, b, "berth %s", versionText(b))
		},
	}
}

func versionText(b version.Build) string {
	return fmt.Sprintf("%s (commit %s, %s, %s)", b.Version, cmp.Or(b.Commit, "unknown"), b.Go, b.Platform)
}

// buildDocument has the fields of the AWS driver's --version.
type buildDocument struct {
	DriverVersion string `json:"driverVersion"`
	GitCommit     string `json:"gitCommit"`
	BuildDate     string `json:"buildDate"`
	GoVersion     string `json:"goVersion"`
	Compiler      string `json:"compiler"`
	Platform      string `json:"platform"`
}

func describeBuild() buildDocument {
	b := version.Current()
	return buildDocument{b.Version, b.Commit, b.Date, b.Go, runtime.Compiler, b.Platform}
}
