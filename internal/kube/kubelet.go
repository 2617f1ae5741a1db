package kube

import (
	"encoding/json"
	"path"

	"github.com/berth-ebs/berth/internal/volume"
)

// KubeletRecord is the name of the file in which the kubelet describes a CSI volume that it set up.
const KubeletRecord = "vol_data.json"

// RecordedVolume returns the EBS volume that the text of a [KubeletRecord] names, if any.
func RecordedVolume(text []byte) volume.ID {
	var record struct{ DriverName, VolumeHandle string }
	if json.Unmarshal(text, &record) != nil || record.DriverName != Driver {
		return ""
	}
	id, _ := volume.ParseID(path.Base(record.VolumeHandle)) // any other handle names no volume
	return id
}
