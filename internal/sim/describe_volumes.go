package sim

import "time"

type volumeXML struct {
	ID           string             `xml:"volumeId"`
	Size         int                `xml:"size"`
	SnapshotID   string             `xml:"snapshotId"`
	SourceVolume string             `xml:"sourceVolumeId,omitempty"`
	Zone         string             `xml:"availabilityZone"`
	ZoneID       string             `xml:"availabilityZoneId"`
	Outpost      string             `xml:"outpostArn,omitempty"`
	State        State              `xml:"status"`
	Created      string             `xml:"createTime"`
	Type         string             `xml:"volumeType"`
	IOPS         int                `xml:"iops,omitempty"`
	Throughput   int                `xml:"throughput,omitempty"`
	Encrypted    bool               `xml:"encrypted"`
	Key          string             `xml:"kmsKeyId,omitempty"`
	MultiAttach  bool               `xml:"multiAttachEnabled"`
	FastRestored bool               `xml:"fastRestored,omitempty"`
	InitRate     int                `xml:"volumeInitializationRate,omitempty"`
	Attachments  set[attachmentXML] `xml:"attachmentSet"`
	Tags         *set[tagXML]       `xml:"tagSet"`
	MultiAZ      *multiAZXML        `xml:"multiAvailabilityZoneConfiguration"`
}

type multiAZXML struct {
	Type        string `xml:"configurationType"`
	StandbyZone string `xml:"standbyAvailabilityZoneSet>item>availabilityZone"`
}

type attachmentXML struct {
	Volume              string `xml:"volumeId"`
	Instance            string `xml:"instanceId,omitempty"`
	Device              string `xml:"device,omitempty"`
	State               State  `xml:"status"`
	Since               string `xml:"attachTime"`
	DeleteOnTermination bool   `xml:"deleteOnTermination"`
	Card                int    `xml:"ebsCardIndex"`
}

func (v Volume) xml() volumeXML {
	attachments := each(v.Attachments, func(a Attachment) attachmentXML { return a.described().xml(v.ID) })
	var multiAZ *multiAZXML
	if v.StandbyZone != "" {
		multiAZ = &multiAZXML{"multi-az-1", v.StandbyZone}
	}
	return volumeXML{
		v.ID, v.SizeGiB, v.SnapshotID, v.SourceVolume, v.Zone, zoneIDs[v.Zone], v.Outpost, v.State, timestamp(v.Created),
		v.Type, v.IOPS, v.Throughput, v.Key != "", v.Key, v.MultiAttach, v.FastRestored, v.InitRate,
		set[attachmentXML]{attachments}, v.Tags.xml(), multiAZ,
	}
}

// described drops the fraction of a second that only AttachVolume's reply has.
func (a Attachment) described() Attachment {
	a.Since = a.Since.Truncate(time.Second)
	return a
}

func (a Attachment) xml(volume string) attachmentXML {
	return attachmentXML{volume, a.Instance, a.Device, a.State, timestamp(a.Since), a.DeleteOnTermination, a.Card}
}

func attachmentField(value func(Attachment) string) func(*Volume) []string {
	return func(v *Volume) []string { return each(v.Attachments, value) }
}

var volumeFields = fields[Volume]{
	"volume-id":                        func(v *Volume) []string { return one(v.ID) },
	"status":                           func(v *Volume) []string { return one(v.State) },
	"availability-zone":                func(v *Volume) []string { return one(v.Zone) },
	"availability-zone-id":             func(v *Volume) []string { return one(zoneIDs[v.Zone]) },
	"size":                             func(v *Volume) []string { return one(v.SizeGiB) },
	"volume-type":                      func(v *Volume) []string { return one(v.Type) },
	"snapshot-id":                      func(v *Volume) []string { return one(v.SnapshotID) },
	"encrypted":                        func(v *Volume) []string { return one(v.Key != "") },
	"multi-attach-enabled":             func(v *Volume) []string { return one(v.MultiAttach) },
	"fast-restored":                    func(v *Volume) []string { return one(v.FastRestored) },
	"create-time":                      func(v *Volume) []string { return one(timestamp(v.Created)) },
	"attachment.instance-id":           attachmentField(func(a Attachment) string { return a.Instance }),
	"attachment.device":                attachmentField(func(a Attachment) string { return a.Device }),
	"attachment.status":                attachmentField(func(a Attachment) string { return string(a.State) }),
	"attachment.delete-on-termination": attachmentField(func(Attachment) string { return "false" }),
}

func (c *Cloud) volumeSearch(r *request, known fields[Volume]) search[Volume] {
	return search[Volume]{
		catalog: c.volumes, maxPage: 500, at: c.readTime(r.action),
		fields: known, indexed: []string{"attachment.instance-id", "attachment.status", "availability-zone", "modification-state", "status"},
		tags: func(v *Volume) Tags { return v.Tags },
	}
}

func (c *Cloud) describeVolumes(r *request) (document, error) {
	search := c.volumeSearch(r, volumeFields)
	search.pagesFirst = c.settings().PageBeforeFilter
	volumes, next, err := search.run(c, r)
	return listed("volumeSet", each(volumes, (*Volume).xml), next), err
}

type volumeStatusXML struct {
	ID             string             `xml:"volumeId"`
	Zone           string             `xml:"availabilityZone"`
	Status         string             `xml:"volumeStatus>status"`
	Details        []statusDetailXML  `xml:"volumeStatus>details>item"`
	Initialization *initializationXML `xml:"initializationStatusDetails"`
}

type statusDetailXML struct {
	Name   string `xml:"name"`
	Status string `xml:"status"`
}

type initializationXML struct {
	Type        string `xml:"initializationType"`
	Progress    int    `xml:"progress"`
	SecondsLeft int    `xml:"estimatedTimeToCompleteInSeconds,omitempty"`
}

func (c *Cloud) describeVolumeStatus(r *request) (document, error) {
	// Computed once for each volume, since each check lowers a fault's count.
	statuses := map[string]volumeStatusXML{}
	status := func(v *Volume) volumeStatusXML {
		if _, known := statuses[v.ID]; !known {
			impaired := c.triggered(ImpairedVolume, Fault{Action: r.action, Volume: v.ID, Zone: v.Zone})
			statuses[v.ID] = v.statusXML(c.now, impaired)
		}
		return statuses[v.ID]
	}
	search := c.volumeSearch(r, fields[Volume]{
		"availability-zone":    volumeFields["availability-zone"],
		"volume-status.status": func(v *Volume) []string { return one(status(v).Status) },
	})
	search.tags, search.maxPage = nil, 1000
	search.keep = func(v *Volume) bool { return c.now.Sub(v.Created) >= c.settings().StatusDelay }
	search.narrow = map[string]func(filter[Volume]) (union, bool){"volume-status.status": c.impairedCandidates}
	volumes, next, err := search.run(c, r)
	return listed("volumeStatusSet", each(volumes, status), next), err
}

// impairedCandidates narrows a search for unhealthy volumes to those that faults name, and the types that warn while they initialize.
func (c *Cloud) impairedCandidates(f filter[Volume]) (union, bool) {
	named := new(idSet)
	for _, fault := range c.liveFaults() {
		if fault.Kind == ImpairedVolume {
			named.Insert(fault.Volume)
		}
	}
	return union{named, c.volumes.index.under(warnsWhileInitializing)}, !f.accepts("ok") && !named.Contains("")
}

func (v Volume) statusXML(now time.Time, impaired bool) volumeStatusXML {
	status := volumeStatusXML{ID: v.ID, Zone: v.Zone, Status: "ok"}
	io, performance, initialization := "passed", "not-applicable", "completed"
	if impaired {
		status.Status, io = "impaired", "failed"
	}
	if left := v.InitializedAt.Sub(now); left > 0 {
		initialization = "initializing"
		if v.warnsWhileInitializing() {
			performance = "degraded"
			if !impaired {
				status.Status = "warning"
			}
		}
		progress := 100 * now.Sub(v.Created).Seconds() / v.InitializedAt.Sub(v.Created).Seconds()
		status.Initialization = &initializationXML{Type: "default", Progress: int(progress)}
		switch {
		case v.InitRate > 0:
			status.Initialization.Type, status.Initialization.SecondsLeft = "provisioned-rate", int(left.Seconds())+1
		case v.SourceVolume != "":
			status.Initialization.Type = "volume-copy"
		}
	}
	status.Details = []statusDetailXML{{"io-enabled", io}, {"io-performance", performance}, {"initialization-state", initialization}}
	return status
}
