package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/berth-ebs/berth/internal/agent"
	"github.com/berth-ebs/berth/internal/agent/config"
	"github.com/berth-ebs/berth/internal/iam"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/volume"
)

func (a *app) iamPolicyCommand() *cobra.Command {
	var (
		request        iam.Request
		features, keys []string
		file           string
	)
	cmd := &cobra.Command{
		Use:     "iam-policy controller|companion|agent|cli|doctor",
		GroupID: groupServices,
		Short:   "Print the least IAM policy for a role",
		Long: "Print the least IAM policy under which a role works, with the chosen features and keys.\n" +
			"--region limits it to a region, and --event-queue allows reading that queue.\n" +
			"For the agent, --config takes the features, keys and tags from its claims; other flags add to those.\n" + featureHelp(),
		Example: `  berth iam-policy controller --cluster-id prod --features all
  berth iam-policy agent --config /etc/berth/agent.yaml
  berth iam-policy agent --tag role=db --features create,resize
  berth iam-policy cli --region eu-west-1 --kms-key alias/db`,
		Args: arguments("ROLE"),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if request.Role, err = iam.ParseRole(args[0]); err != nil {
				return err
			}
			if file == "" {
				request.Features = request.Role.UsualFeatures()
			} else if request.Role != iam.Agent {
				return problem.Invalid.Errorf("only the agent has a file of claims").Remedyf("leave --config out, or ask for the agent's policy")
			}
			if cmd.Flags().Changed("features") {
				if request.Features, err = request.Role.ParseFeatures(features); err != nil {
					return err
				}
			}
			if request.Keys, err = a.keyARNs(cmd.Context(), keys); err != nil {
				return err
			}
			request.Region = volume.Region(a.region)
			request.Queue = a.queue
			policy, err := a.policyFor(cmd.Context(), request, file)
			if err != nil {
				return err
			}
			if size := policy.Size(); size > iam.MaxManagedSize {
				progress.Notef(cmd.Context(), "this policy has %d characters, and IAM takes at most %d in a managed one: print several, each with some of the keys, and attach them all", size, iam.MaxManagedSize)
			}
			return printJSON(a, policy)
		},
	}
	for _, role := range iam.Roles {
		cmd.ValidArgs = append(cmd.ValidArgs, string(role))
	}
	cmd.Flags().Var(parsedFlag(&file, "file", nonEmpty[string]), "config", "allow the agent just what the claims in this YAML file need")
	refuseRepeats(cmd.Flags(), "config")
	cmd.Flags().StringSliceVar(&features, "features", nil, "allow just these `names`, or all, or none")
	cmd.Flags().StringArrayVar(&keys, "kms-key", nil, "allow this customer managed `key`: an ARN, or an alias or ID to look up; repeat for more")
	cmd.Flags().Var(tagsFlag{&request.Tags}, "tag", "allow changes only to volumes and snapshots with this tag; repeat for more")
	cmd.Flags().Var(parsedFlag(&request.ClusterID, "name", nonEmpty[string]), "cluster-id", "limit the controller to this cluster's volumes (its --k8s-tag-cluster-id)")
	return cmd
}

func (a *app) policyFor(ctx context.Context, request iam.Request, file string) (iam.Policy, error) {
	if file == "" {
		return iam.For(request)
	}
	claims, err := config.Load(file)
	if err != nil {
		return iam.Policy{}, err
	}
	return agent.Policy(ctx, claims, request, func(key volume.Key) (iam.KeyARN, error) {
		arns, err := a.keyARNs(ctx, []string{string(key)})
		if err != nil {
			return iam.KeyARN{}, err
		}
		return arns[0], nil
	})
}

func featureHelp() (help string) {
	for _, role := range iam.Roles {
		if all := role.Features(); len(all) > 0 {
			help += fmt.Sprintf("\n  %-10s  features: %s\n  %10s  default:  %s", role, iam.Join(all), "", cmp.Or(iam.Join(role.UsualFeatures()), "none"))
		}
	}
	return help
}

// keyARNs asks KMS only about keys that are not given by their ARN.
func (a *app) keyARNs(ctx context.Context, keys []string) (arns []iam.KeyARN, err error) {
	for _, text := range keys {
		key, err := nonEmpty[volume.Key](text)
		if err != nil {
			return nil, fmt.Errorf("--kms-key: %w", err)
		}
		if _, isARN := iam.ParseKeyARN(key); !isARN {
			if key, err = a.lookUpKey(ctx, key); err != nil {
				return nil, problem.KindOf(err).Errorf("look up the key %.200q: %w", text, err).Remedyf("give the key's own ARN, which needs no access to AWS")
			}
		}
		arn, ok := iam.ParseKeyARN(key)
		if !ok {
			return nil, problem.Failed.Errorf("KMS gave %.200q as a key's ARN", key)
		}
		arns = append(arns, arn)
	}
	return arns, nil
}

func (a *app) lookUpKey(ctx context.Context, key volume.Key) (volume.Key, error) {
	m, err := a.anyMachine(ctx)
	if err != nil {
		return "", err
	}
	return m.Cloud.KeyARN(ctx, key)
}
