package doctor

import (
	"regexp"
	"slices"
	"strings"

	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/volume"
)

// Tools spell command lines, with the flags that make a remedy act where the doctor looked.
type Tools struct {
	// Berth is the words that start it.
	Berth []string
	// HostFlags say where this host's trees are, and ClusterFlags which cluster is meant.
	HostFlags, ClusterFlags []string
	// Region is set if Berth would not arrive at it unaided.
	Region volume.Region
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// commandLine quotes words so that a shell reads them back unchanged.
func commandLine(words ...string) string {
	quoted := slices.Clone(words)
	for i, word := range words {
		if !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

func sudo(words ...string) string { return "sudo " + commandLine(words...) }

func (t Tools) berth(words ...string) string {
	if words = slices.Concat(t.Berth, words); t.Region != "" {
		words = append(words, "--region="+string(t.Region))
	}
	return commandLine(words...)
}

func (t Tools) sudoBerth(words ...string) string {
	return "sudo " + t.berth(slices.Concat(words, t.HostFlags)...)
}

func (t Tools) clusterDoctor(target string) string {
	return t.berth(slices.Concat([]string{"doctor", target}, t.ClusterFlags)...)
}

func (t Tools) kubectl(words ...string) string {
	return commandLine(slices.Concat([]string{"kubectl"}, t.ClusterFlags, words)...)
}

func (t Tools) pluginBerth(pod kube.Pod, words ...string) string {
	return t.kubectl(slices.Concat([]string{"-n", pod.Namespace, "exec", pod.Name, "-c", kube.PluginContainer, "--", "berth"}, words)...)
}

func (t Tools) detach(a volume.Attachment, flags ...string) string {
	return t.berth(append([]string{"detach", string(a.Volume), "--from", string(a.Instance)}, flags...)...)
}

func (c *checker) aws(words ...string) string {
	return commandLine(slices.Concat([]string{"aws"}, words, []string{"--region", string(c.region)})...)
}
