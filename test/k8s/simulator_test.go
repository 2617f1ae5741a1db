//go:build k8s

package k8s

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ebs/berth/internal/testenv"
)

const simulatorAddress = "127.0.0.1:4566"

// The worker is in the first.
const firstZone, secondZone = "us-east-1a", "us-east-1b"

// credentialVariables start the names of those that lead to the simulator's APIs.
var credentialVariables = []string{"AWS_REGION", "AWS_ENDPOINT_URL", "AWS_ACCESS", "AWS_SECRET", "AWS_SESSION"}

// A simulator is `berth sim serve`.
type simulator struct {
	env map[string]string
	ec2 *ec2.Client
}

func startSimulator(dir scratch) (*simulator, error) {
	if err := os.Setenv("BERTH_SIM_DIR", dir.path("sim")); err != nil {
		return nil, err
	}
	if _, err := startDaemon("berth", "sim", "serve", "--listen="+simulatorAddress); err != nil {
		return nil, err
	}
	if err := awaitCommand("the simulator", "berth", "sim", "env"); err != nil {
		return nil, err
	}
	env, err := simulatorEnv("local")
	return &simulator{env, ec2.New(ec2.Options{
		Region:       env["AWS_REGION"],
		BaseEndpoint: new(env["AWS_ENDPOINT_URL"]),
		Credentials:  credentials.NewStaticCredentialsProvider(env["AWS_ACCESS_KEY_ID"], env["AWS_SECRET_ACCESS_KEY"], env["AWS_SESSION_TOKEN"]),
	})}, err
}

// simulatorEnv gives what `berth sim env` exports for an instance.
func simulatorEnv(instance string) (map[string]string, error) {
	exported, err := run("sh", "-ec", `exports=$(berth sim env --instance "$0"); eval "$exports"; env`, instance)
	env := map[string]string{}
	for line := range strings.Lines(exported) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		env[name] = value
	}
	return env, err
}

// sim runs `berth sim`.
func (ns namespace) sim(args ...string) {
	ns.Helper()
	_, err := run("berth", append([]string{"sim"}, args...)...)
	testenv.Must(ns, err)
}

var instanceType = flag.String("instance-type", "m5.large", "that of the nodes, which decides how many volumes fit")

type instance struct {
	id  string
	env map[string]string
}

func launchInstance(name, zone string) (instance, error) {
	added, err := run("berth", "sim", "instance", "add", name, "--zone="+zone, "--type="+*instanceType, "--json")
	if err != nil {
		return instance{}, err
	}
	id := regexp.MustCompile(`i-[0-9a-f]{17}`).FindString(added)
	env, err := simulatorEnv(id)
	return instance{id, env}, err
}

var stateAfter = map[string]types.InstanceStateName{"start": "running", "stop": "stopped", "hibernate": "stopped", "terminate": "terminated"}

// change runs a verb of `berth sim instance`, unless the instance is in that state, and waits until EC2 shows it.
func (i instance) change(verb string) error {
	check := func() error {
		reply, err := cloud.ec2.DescribeInstances(context.Background(), &ec2.DescribeInstancesInput{InstanceIds: []string{i.id}})
		if err == nil && reply.Reservations[0].Instances[0].State.Name != stateAfter[verb] {
			return fmt.Errorf("it is %s", reply.Reservations[0].Instances[0].State.Name)
		}
		return err
	}
	if check() == nil {
		return nil
	}
	if _, err := run("berth", "sim", "instance", verb, i.id); err != nil {
		return err
	}
	return await(i.id+" to "+verb, check)
}

// variables gives the exported variables whose names start in one of these ways.
func (s *simulator) variables(prefixes ...string) []corev1.EnvVar {
	var chosen []corev1.EnvVar
	for _, name := range slices.Sorted(maps.Keys(s.env)) {
		if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
			chosen = append(chosen, corev1.EnvVar{Name: name, Value: s.env[name]})
		}
	}
	return chosen
}

// volumes gives the live volumes that were made for claims.
func (s *simulator) volumes() ([]types.Volume, error) {
	reply, err := s.ec2.DescribeVolumes(context.Background(), &ec2.DescribeVolumesInput{Filters: []types.Filter{
		{Name: new("tag-key"), Values: []string{"CSIVolumeName"}},
		{Name: new("status"), Values: []string{"creating", "available", "in-use", "error"}},
	}})
	if err != nil {
		return nil, err
	}
	return reply.Volumes, nil
}
