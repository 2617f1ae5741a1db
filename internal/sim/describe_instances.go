package sim

import (
	"fmt"
	"maps"
	"time"
)

type reservationXML struct {
	ID       string      `xml:"reservationId"`
	Owner    string      `xml:"ownerId"`
	Instance instanceXML `xml:"instancesSet>item"`
}

type instanceXML struct {
	ID          string            `xml:"instanceId"`
	Type        string            `xml:"instanceType"`
	StateCode   int               `xml:"instanceState>code"`
	State       State             `xml:"instanceState>name"`
	Reason      *stateReasonXML   `xml:"stateReason"`
	Hibernation bool              `xml:"hibernationOptions>configured"`
	Zone        string            `xml:"placement>availabilityZone"`
	ZoneID      string            `xml:"placement>availabilityZoneId"`
	Launched    string            `xml:"launchTime"`
	Hostname    string            `xml:"privateDnsName"`
	Address     string            `xml:"privateIpAddress"`
	Hypervisor  string            `xml:"hypervisor"`
	RootType    string            `xml:"rootDeviceType"`
	RootDevice  string            `xml:"rootDeviceName"`
	Mappings    set[mappingXML]   `xml:"blockDeviceMapping"`
	Interfaces  set[interfaceXML] `xml:"networkInterfaceSet"`
	Tags        *set[tagXML]      `xml:"tagSet"`
}

type stateReasonXML struct {
	Code    string `xml:"code"`
	Message string `xml:"message"`
}

type mappingXML struct {
	Device     string        `xml:"deviceName"`
	Attachment attachmentXML `xml:"ebs"`
}

type interfaceXML struct {
	ID    string `xml:"networkInterfaceId"`
	MAC   string `xml:"macAddress"`
	Index int    `xml:"attachment>deviceIndex"`
}

var stateCodes = map[State]int{Pending: 0, Running: 16, ShuttingDown: 32, Terminated: 48, Stopping: 64, Stopped: 80}

var instanceFields = fields[Instance]{
	"instance-id":         func(i *Instance) []string { return one(i.ID) },
	"instance-type":       func(i *Instance) []string { return one(i.Type) },
	"instance-state-name": func(i *Instance) []string { return one(i.State) },
	"instance-state-code": func(i *Instance) []string { return one(stateCodes[i.State]) },
	"availability-zone":   func(i *Instance) []string { return one(i.Zone) },
	"private-dns-name":    func(i *Instance) []string { return one(i.hostname()) },
	"private-ip-address":  func(i *Instance) []string { return one(i.address()) },
}

func (c *Cloud) describeInstances(r *request) (document, error) {
	at := c.readTime(r.action)
	known := maps.Clone(instanceFields)
	known["block-device-mapping.volume-id"] = func(i *Instance) []string {
		return each(c.mappings(i, at), func(m mappingXML) string { return m.Attachment.Volume })
	}
	instances, next, err := search[Instance]{
		catalog: c.instances, maxPage: 1000, at: at,
		fields: known, indexed: []string{"private-dns-name", "instance-state-name"}, tags: func(i *Instance) Tags { return i.Tags },
	}.run(c, r)
	if err != nil {
		return nil, err
	}
	touched := zones()
	if r.has("InstanceId.1") {
		touched = sortedSet(each(instances, func(i *Instance) string { return i.Zone }))
	}
	for _, zone := range touched {
		if err := c.checkZone(r, zone); err != nil {
			return nil, err
		}
	}
	return listed("reservationSet", each(instances, func(i *Instance) reservationXML {
		return reservationXML{idFrom("r", i.ID), Account, i.xml(c.mappings(i, at))}
	}), next), nil
}

// mappings is the instance's own view of its attachments, which has no "busy".
func (c *Cloud) mappings(i *Instance, at time.Time) []mappingXML {
	if i.State == Terminated {
		return nil
	}
	root := attachmentXML{Volume: i.rootVolume().ID, State: Attached, Since: timestamp(i.Launched), DeleteOnTermination: true}
	mappings := []mappingXML{{rootDevice, root}}
	for _, id := range c.volumes.index.under(onInstance(i.ID)).Keys() {
		v := c.volumes.at(id, at)
		if v == nil || v.attachment(i.ID) == nil {
			continue
		}
		a := v.attachment(i.ID).described()
		if a.State == Busy {
			a.State = Detaching
		}
		mappings = append(mappings, mappingXML{a.Device, attachmentXML{Volume: id, State: a.State, Since: timestamp(a.Since), DeleteOnTermination: a.DeleteOnTermination, Card: a.Card}})
	}
	return mappings
}

func (i Instance) xml(mappings []mappingXML) instanceXML {
	doc := instanceXML{
		ID: i.ID, Type: i.Type, StateCode: stateCodes[i.State], State: i.State, Hibernation: i.Hibernated,
		Zone: i.Zone, ZoneID: zoneIDs[i.Zone], Launched: timestamp(i.Launched), Hostname: i.hostname(), Address: i.address(),
		Hypervisor: "xen", // EC2 says so of Nitro too
		RootType:   "ebs", RootDevice: rootDevice, Mappings: set[mappingXML]{mappings}, Tags: i.Tags.xml(),
	}
	switch {
	case i.State == Running || i.State == Pending:
	case i.Spot:
		doc.Reason = &stateReasonXML{"Server.SpotInstanceShutdown", "Server.SpotInstanceShutdown: Spot instance shutdown"}
	case i.Hibernated:
		doc.Reason = &stateReasonXML{"Client.UserInitiatedHibernate", "Client.UserInitiatedHibernate: User initiated hibernate"}
	default:
		doc.Reason = &stateReasonXML{"Client.UserInitiatedShutdown", "Client.UserInitiatedShutdown: User initiated shutdown"}
	}
	for n := range i.Interfaces {
		doc.Interfaces.Items = append(doc.Interfaces.Items, interfaceXML{idFrom("eni", fmt.Sprint(i.ID, n)), i.mac(n), n})
	}
	return doc
}
