package nvme

import "github.com/prometheus/client_golang/prometheus"

// The AWS driver's names.
const prefix = "aws_ebs_csi_"

func describe(name, help string) *prometheus.Desc {
	return prometheus.NewDesc(prefix+name, help, []string{"instance_id", "volume_id"}, nil)
}

var counters = map[*prometheus.Desc]func(*page) float64{
	describe("read_ops_total", "Reads completed."):                                                    func(p *page) float64 { return float64(p.ReadOps) },
	describe("write_ops_total", "Writes completed."):                                                  func(p *page) float64 { return float64(p.WriteOps) },
	describe("read_bytes_total", "Bytes read."):                                                       func(p *page) float64 { return float64(p.ReadBytes) },
	describe("write_bytes_total", "Bytes written."):                                                   func(p *page) float64 { return float64(p.WriteBytes) },
	describe("read_seconds_total", "Time spent on reads."):                                            func(p *page) float64 { return seconds(p.ReadTime) },
	describe("write_seconds_total", "Time spent on writes."):                                          func(p *page) float64 { return seconds(p.WriteTime) },
	describe("exceeded_iops_seconds_total", "Time that demand was over the volume's IOPS."):           func(p *page) float64 { return seconds(p.OverVolumeIOPS) },
	describe("exceeded_tp_seconds_total", "Time that demand was over the volume's throughput."):       func(p *page) float64 { return seconds(p.OverVolumeRate) },
	describe("ec2_exceeded_iops_seconds_total", "Time that demand was over the instance's IOPS."):     func(p *page) float64 { return seconds(p.OverInstanceIOPS) },
	describe("ec2_exceeded_tp_seconds_total", "Time that demand was over the instance's throughput."): func(p *page) float64 { return seconds(p.OverInstanceRate) },
}

var (
	readLatency  = describe("read_io_latency_seconds", "Latency of reads.")
	writeLatency = describe("write_io_latency_seconds", "Latency of writes.")
	queueLength  = describe("volume_queue_length", "Reads and writes that are waiting.")
)

func describePage(out chan<- *prometheus.Desc) {
	for metric := range counters {
		out <- metric
	}
	out <- readLatency
	out <- writeLatency
	out <- queueLength
}

func (p *page) collect(out chan<- prometheus.Metric, labels ...string) {
	for metric, value := range counters {
		out <- prometheus.MustNewConstMetric(metric, prometheus.CounterValue, value(p), labels...)
	}
	for metric, h := range map[*prometheus.Desc]*histogram{readLatency: &p.ReadLatency, writeLatency: &p.WriteLatency} {
		total, buckets := h.cumulative()
		out <- prometheus.MustNewConstHistogram(metric, total, 0, buckets, labels...) // EBS keeps no sum
	}
	out <- prometheus.MustNewConstMetric(queueLength, prometheus.GaugeValue, float64(p.QueueLength), labels...)
}
