package volume

import (
	"reflect"
	"strconv"
	"testing"
	"time"
)

func TestALongSwitchoverKeepsItsLatestMountsAndFitsATag(t *testing.T) {
	s := SwitchoverOn("/data", time.Date(2026, 1, 2, 3, 4, 5, 999999999, time.UTC))
	for i := range 30 {
		s.From = append(s.From, MountBy(Named("db"+strconv.Itoa(i)), "/data").Key())
	}
	if err := s.Tags().Validate(); err != nil {
		t.Fatal(err)
	}
	if got := s.Tags().Switchover(); !got.At.Equal(s.At) || !got.IsOn("/data") || !reflect.DeepEqual(got.From, s.From[:maxSwitchedFrom]) {
		t.Fatalf("got %+v", got)
	}
}

func FuzzSwitchover(f *testing.F) {
	f.Add("2026-01-02T03:04:05Z 0123456789abcdef fedcba9876543210")
	f.Add("yesterday a b")
	f.Fuzz(func(t *testing.T, value string) {
		once := Tags{TagSwitchover: value}.Switchover().Tags()
		if twice := once.Switchover().Tags(); twice != nil && !reflect.DeepEqual(once, twice) {
			t.Fatalf("%v became %v", once, twice)
		}
	})
}
