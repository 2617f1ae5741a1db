package ebs

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

func TestAnInstanceThatCanHibernateIsStoppedOnlyForAPlainReason(t *testing.T) {
	for _, c := range []struct {
		state     types.InstanceStateName
		reason    string
		can, want bool
	}{
		{"stopped", "Client.UserInitiatedHibernate", true, true},
		{"stopping", "Client.InstanceInitiatedShutdown", true, true},
		{"stopped", "", true, true},
		{"stopped", "Client.UserInitiatedShutdown", true, false},
		{"stopped", "Client.InstanceInitiatedShutdown", false, false},
		{"running", "", true, false},
		{"terminated", "Server.SpotInstanceTermination", true, false},
	} {
		i := types.Instance{State: &types.InstanceState{Name: c.state}, StateReason: &types.StateReason{Code: &c.reason}, HibernationOptions: &types.HibernationOptions{Configured: &c.can}}
		if got := mayBeHibernated(i); got != c.want {
			t.Errorf("%+v gives %v", c, got)
		}
	}
}
