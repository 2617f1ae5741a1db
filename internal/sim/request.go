package sim

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"time"
)

// request is one call to EC2 or KMS. Its readers note the first malformed
// parameter in err, which authorize returns before anything changes.
type request struct {
	service, action string
	caller          string // the access key ID, which for an instance is its own ID
	params          url.Values
	err             error
}

var credential = regexp.MustCompile(`Credential=([^/, ]+)/`)

func callerOf(authorization string) string {
	if match := credential.FindStringSubmatch(authorization); match != nil {
		return match[1]
	}
	return ""
}

func (r *request) has(name string) bool    { return r.params.Has(name) }
func (r *request) text(name string) string { return r.params.Get(name) }

func (r *request) number(name string) int {
	return parameter(r, name, func(text string) (int, error) {
		n, err := strconv.ParseInt(text, 10, 32)
		return int(n), err
	})
}

func (r *request) flag(name string) bool { return parameter(r, name, strconv.ParseBool) }

func (r *request) time(name string) time.Time {
	return parameter(r, name, func(text string) (time.Time, error) { return time.Parse(time.RFC3339, text) })
}

func parameter[T any](r *request, name string, parse func(string) (T, error)) (value T) {
	if !r.has(name) {
		return value
	}
	value, err := parse(r.text(name))
	if err != nil && r.err == nil {
		r.err = badValue("Invalid value '%s' for %s", r.text(name), name)
	}
	return value
}

// members returns the names prefix.1, prefix.2 and so on, for as long as the
// request has one of the fields under them.
func (r *request) members(prefix string, fields ...string) (names []string) {
	for n := 1; ; n++ {
		name := prefix + "." + strconv.Itoa(n)
		if !slices.ContainsFunc(fields, func(field string) bool { return r.has(name + field) }) {
			return names
		}
		names = append(names, name)
	}
}

func (r *request) list(prefix string) []string {
	return each(r.members(prefix, ""), r.text)
}

// scope is what a fault must match to apply to this call.
func (r *request) scope() Fault {
	return Fault{
		Action: r.action, Volume: cmp.Or(r.text("VolumeId"), r.text("ResourceId.1")), Instance: cmp.Or(r.text("InstanceId"), r.text("InstanceSpecification.InstanceId")),
		Device: r.text("Device"), Zone: r.text("AvailabilityZone"),
	}
}
