package iam

import (
	"encoding/json"
	"strings"
	"testing"
)

func attach() Request {
	context := Context{}
	context.Add("aws:ResourceTag/cluster", "blue")
	context.Add("aws:PrincipalTag/cluster", "blue")
	context.Add("aws:TagKeys", "a")
	context.Add("aws:TagKeys", "b")
	return Request{Action: "ec2:AttachVolume", Resource: "arn:aws:ec2:us-east-1:1:volume/vol-1", Context: context}
}

func allowIf(condition string) string {
	return `{"Statement": {"Effect": "Allow", "Action": "EC2:attach*", "Resource": "arn:aws:ec2:*:*:volume/*", "Condition": {` + condition + `}}}`
}

var verdicts = map[string]bool{
	allowIf(``):            true,
	"\ufeff" + allowIf(``): true,
	allowIf(`"StringEquals": {"aws:ResourceTag/cluster": ["red", "blue"]}`):               true,
	allowIf(`"StringEquals": {"aws:ResourceTag/cluster": "Blue"}`):                        false,
	allowIf(`"StringEquals": {"aws:ResourceTag/cluster": "${aws:PrincipalTag/cluster}"}`): true,
	allowIf(`"StringLike": {"aws:ResourceTag/cluster": "*${aws:PrincipalTag/absent}"}`):   false,
	allowIf(`"StringLike": {"aws:ResourceTag/absent": "*"}`):                              false,
	allowIf(`"StringLikeIfExists": {"aws:ResourceTag/absent": "x"}`):                      true,
	allowIf(`"StringNotEquals": {"aws:ResourceTag/absent": "x"}`):                         true,
	allowIf(`"Null": {"aws:TagKeys": true}`):                                              false,
	allowIf(`"ForAllValues:StringNotEquals": {"aws:TagKeys": ["b", "c"]}`):                false,
	allowIf(`"ForAllValues:StringEquals": {"aws:TagKeys": ["a", "b", "c"]}`):              true,
	allowIf(`"ForAnyValue:StringEquals": {"aws:TagKeys": "b"}`):                           true,

	`{"Statement": {"Effect": "Allow", "NotAction": "ec2:Attach*", "Resource": "*"}}`:                                                        false,
	`{"Statement": {"Effect": "Allow", "Action": "*", "Resource": "arn:aws:ec2:*:*:instance/*"}}`:                                            false,
	`{"Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}, {"Effect": "Deny", "Action": "*", "NotResource": "*:instance/*"}]}`: false,
}

func TestPoliciesDecideAsIAMDoes(t *testing.T) {
	for document, want := range verdicts {
		policy, err := Parse([]byte(document))
		if got := policy.Allows(attach()); err != nil || got != want {
			t.Errorf("%s: allowed %v, %v; want %v", document, got, err, want)
		}
	}
}

func TestAPolicyThatCannotBeEvaluatedIsRefused(t *testing.T) {
	for document, reason := range map[string]string{
		allowIf(`"IpAddress": {"aws:SourceIp": "192.0.2.0/24"}`): "IpAddress",
		strings.Replace(allowIf(``), "Condition", "When", 1):     "When",
		strings.Replace(allowIf(``), "Allow", "Permit", 1):       "Permit",
		`{"Statement": {"Effect": "Allow", "Action": "*"}}`:      "Resource",
		allowIf(``) + "{}": "follows",
		`{}`:               "no Statement",
		``:                 "empty",
		"{\n\n,}":          "line 3",
	} {
		if _, err := Parse([]byte(document)); err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("%s: %v; want a word on %s", document, err, reason)
		}
	}
}

func FuzzAPolicyDecidesTheSameOnceSaved(f *testing.F) {
	for document := range verdicts {
		f.Add([]byte(document))
	}
	f.Fuzz(func(t *testing.T, document []byte) {
		policy, err := Parse(document)
		if err != nil {
			t.Skip()
		}
		saved, _ := json.Marshal(policy)
		if loaded, err := Parse(saved); err != nil || loaded.Allows(attach()) != policy.Allows(attach()) {
			t.Errorf("%s changed when saved as %s: %v", document, saved, err)
		}
	})
}
