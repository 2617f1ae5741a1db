package iam

import (
	"encoding/json"
	"maps"
)

// MaxManagedSize is the most characters that IAM takes in a managed policy.
const MaxManagedSize = 6144

// Policy is an IAM policy document.
type Policy struct {
	Version   string
	Statement []Statement
}

// Size counts characters as IAM does, without indentation.
func (p Policy) Size() int {
	text, _ := json.Marshal(p) // it holds only strings
	return len(text)
}

// Statement allows actions on resources.
type Statement struct {
	Sid       string
	Effect    string
	Action    []string
	Resource  []string
	Condition Condition `json:",omitempty"`
}

// Condition gives, by operator and then by key, the values that pass.
type Condition map[string]map[string][]string

// and returns a copy with one more test.
func (c Condition) and(operator, key string, values ...string) Condition {
	all, tests := Condition{}, map[string][]string{key: values}
	maps.Copy(all, c)
	maps.Copy(tests, c[operator])
	all[operator] = tests
	return all
}
