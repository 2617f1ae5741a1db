package provision

import "testing"

func TestANameWithAnEmptyVariableIsMistyped(t *testing.T) {
	for text, want := range map[string]bool{
		"pg-prod-": true, "pg--data": true, "-prod-data": true, "pg-null-data": true, "None-prod-data": true,
		"pg-prod-data": false, "pg-test-data": false, "kafka--data": false, "null": false, "": false,
	} {
		if got := IsMistyped("pg-prod-data", text); got != want {
			t.Errorf("%q: got %t", text, got)
		}
	}
}
