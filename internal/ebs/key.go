package ebs

import (
	"context"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/kms"
	kmstypes "github.com/aws/aws-sdk-go-v2/service/kms/types"

	"cmp"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/berth-ebs/berth/internal/ebs/api"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

const (
	optionalDenied cacheKey[api.Action, bool] = "denied"

	// optionalCallTimeout keeps an unreachable KMS from holding up a create.
	optionalCallTimeout = 3 * time.Second

	keyPermissions = "kms:GenerateDataKeyWithoutPlaintext, kms:Decrypt and kms:CreateGrant"
)

// checkKey refuses early on a definite answer. Anything less is no evidence:
// many policies allow a key only through EC2, and deny every direct call.
func (c *Client) checkKey(ctx context.Context, key volume.Key) error {
	if key == "" || provenKey.has(c.cache, key) {
		return nil
	}
	return c.checkKeyNow(ctx, key)
}

// checkKeyNow asks KMS even about a key that has worked.
func (c *Client) checkKeyNow(ctx context.Context, key volume.Key) error {
	if status := c.knownKeyStatus(ctx, key); status != volume.KeyUsable {
		return problem.KeyUnusable.Errorf("the KMS key %s %s", key, status).Remedyf("repair the key, or choose another")
	}
	return nil
}

// knownKeyStatus takes a key that the caller may not ask about for a usable one.
func (c *Client) knownKeyStatus(ctx context.Context, key volume.Key) volume.KeyStatus {
	status, _ := c.KeyStatus(ctx, key)
	return status
}

// KeyStatus says what is definitely wrong with a key, if anything is.
func (c *Client) KeyStatus(ctx context.Context, key volume.Key) (volume.KeyStatus, error) {
	if err := c.Connect(ctx); err != nil {
		return "", err
	}
	if parsed, err := arn.Parse(string(key)); err == nil && parsed.Region != string(c.Region()) {
		return volume.KeyInOtherRegion, nil
	}
	described, err := c.describeKey(ctx, key)
	switch {
	case api.CodeOf(err) == "NotFoundException" && !strings.Contains(string(key), "alias/aws/"): // AWS makes its own keys on first use
		return volume.KeyMissing, nil
	case described == nil:
		return "", err
	case described.KeySpec != "" && described.KeySpec != kmstypes.KeySpecSymmetricDefault:
		return volume.KeyAsymmetric, nil
	}
	return keyStatuses[described.KeyState], nil
}

var keyStatuses = map[kmstypes.KeyState]volume.KeyStatus{
	kmstypes.KeyStateDisabled:               volume.KeyDisabled,
	kmstypes.KeyStatePendingDeletion:        volume.KeyPendingDeletion,
	kmstypes.KeyStatePendingReplicaDeletion: volume.KeyPendingDeletion,
	kmstypes.KeyStatePendingImport:          volume.KeyPendingImport,
	kmstypes.KeyStateUnavailable:            volume.KeyUnavailable,
}

func (c *Client) describeKey(ctx context.Context, key volume.Key) (*kmstypes.KeyMetadata, error) {
	ctx, cancel := context.WithTimeout(ctx, optionalCallTimeout)
	defer cancel()
	described, err := c.api.DescribeKey.Send(ctx, &kms.DescribeKeyInput{KeyId: optionalText(key)})
	if err != nil {
		c.noteIfDenied(ctx, c.api.DescribeKey.Action, err, "keys are not checked ahead of use")
		return nil, err
	}
	return described.KeyMetadata, nil
}

// KeyARN returns the ARN of the key that an alias or an ID stands for.
func (c *Client) KeyARN(ctx context.Context, key volume.Key) (volume.Key, error) {
	described, err := c.describeKey(ctx, key)
	if err != nil {
		return "", err
	} else if described == nil {
		return "", problem.Failed.Errorf("KMS did not describe %s", key)
	}
	return text[volume.Key](described.Arn), nil
}

// IsKey reports whether a key as a user spelled it is the one with this ARN. It fails if KMS will not say what an alias stands for.
func (c *Client) IsKey(ctx context.Context, spelled, actual volume.Key) (bool, error) {
	if spelled == actual || !strings.Contains(string(spelled), "alias/") {
		return spelled == actual || strings.HasSuffix(string(actual), ":key/"+string(spelled)), nil
	}
	resolved, err := c.KeyARN(ctx, spelled)
	if api.CodeOf(err) == "NotFoundException" {
		err = nil
	}
	return resolved == actual && resolved != "", err
}

// explainDeletion names the key that most likely made a new volume vanish.
func (c *Client) explainDeletion(ctx context.Context, spec volume.Spec, last volume.Volume) (err error) {
	defer func() { err = c.withEventCause(ctx, last.ID, err) }()
	provenKey.remove(c.cache, spec.Key)
	provenKey.remove(c.cache, last.Key)
	what := fmt.Sprintf("EC2 accepted %q and then deleted it", spec.Name)
	key := cmp.Or(spec.Key, last.Key)
	if key == "" && !spec.Encrypted && !last.Encrypted && spec.Source.IsBlank() {
		return problem.Failed.Errorf("%s, giving no reason", what).
			Remedyf("try again; if the account encrypts by default, check that its default KMS key is enabled and allows this caller %s", keyPermissions)
	}
	if key == "" {
		key = c.impliedKey(ctx, spec)
	}
	if key != "" {
		if status := c.knownKeyStatus(ctx, key); status != volume.KeyUsable {
			return problem.KeyUnusable.Errorf("%s, because its KMS key %s %s", what, key, status).Remedyf("repair the key, or choose another, and try again")
		}
	}
	permissions := keyPermissions
	if !spec.Source.IsBlank() {
		permissions += ", and on its source's key also kms:ReEncrypt*"
	}
	return problem.KeyUnusable.Errorf("%s, most likely because this caller may not use the KMS key %s", what, cmp.Or(key, "that the account has as its EBS default")).
		Remedyf("check that the key is enabled, allow %s in both the IAM policy and the key policy, and try again", permissions)
}

// impliedKey finds the key that EC2 chose for a request that named none, as far as it may ask.
func (c *Client) impliedKey(ctx context.Context, spec volume.Spec) volume.Key {
	ctx, cancel := context.WithTimeout(ctx, optionalCallTimeout)
	defer cancel()
	if spec.Source.Snapshot != "" {
		if source, err := c.Snapshot(ctx, spec.Source.Snapshot); err == nil && source.Key != "" {
			return source.Key
		}
	}
	answer, err := c.api.GetEbsDefaultKmsKeyId.Send(ctx, &ec2.GetEbsDefaultKmsKeyIdInput{})
	if err != nil {
		c.noteIfDenied(ctx, c.api.GetEbsDefaultKmsKeyId.Action, err, "errors cannot name the account's default key")
		return ""
	}
	return text[volume.Key](answer.KmsKeyId)
}

// explainKeyAtAttach names the key that keeps an existing volume from attaching.
func (c *Client) explainKeyAtAttach(ctx context.Context, v volume.Volume) (err error) {
	defer func() { err = c.withEventCause(ctx, v.ID, err) }()
	provenKey.remove(c.cache, v.Key)
	if v.Key != "" {
		if status := c.knownKeyStatus(ctx, v.Key); status != volume.KeyUsable {
			return problem.KeyUnusable.Errorf("%s cannot be attached, because its KMS key %s %s", v.ID, v.Key, status).
				Remedyf("repair the key and try again")
		}
	}
	return problem.KeyUnusable.Errorf("%s cannot be attached, because EC2 may not use its KMS key %s for this caller", v.ID, v.Key).
		Remedyf("allow kms:CreateGrant and kms:Decrypt on the key, in both the IAM policy and the key policy, and check that it is enabled")
}
