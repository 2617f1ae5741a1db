package parameter

import (
	"reflect"
	"testing"
)

func TestAClassAsPeopleTypeItReadsLikeACleanOne(t *testing.T) {
	clean, err := ParseStorageClass(map[string]string{
		"type": "io2", "iopsPerGB": "50", "encrypted": "true", "tagSpecification_1": "team=a", "tagSpecification_2": "claim={{ .PVCName }}",
	})
	typed, typedErr := ParseStorageClass(map[string]string{
		"Type": "IO2\r\n", "iops-per-gb": " 50", "ENCRYPTED": "True", "fsType": "xfs",
		"tag_specification_1": "team = a", "tag_specification_2": "claim= {{ .PVCName }}\n",
	})
	if err != nil || typedErr != nil || !reflect.DeepEqual(typed, clean) {
		t.Errorf("got %+v, %v; want %+v, %v", typed, typedErr, clean, err)
	}
}
