# A Prometheus rule file. The chart wraps it in a PrometheusRule.
groups:
  - name: berth
    rules:
      - alert: BerthVolumeLost
        expr: max by (namespace, persistentvolumeclaim, volume_id, reason) (berth_volume_problem{reason=~"VolumeGone|VolumeFailed"})
        labels: {severity: critical}
        annotations:
          summary: "The volume of {{ $labels.namespace }}/{{ $labels.persistentvolumeclaim }} is deleted or has failed."
          runbook_url: docs/troubleshooting.md#volume-gone
      - alert: BerthVolumeImpaired
        expr: max by (namespace, persistentvolumeclaim, volume_id) (berth_volume_problem{reason="VolumeImpaired"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "EC2 reports the volume of {{ $labels.namespace }}/{{ $labels.persistentvolumeclaim }} impaired."
          runbook_url: docs/troubleshooting.md#volume-impaired
      - alert: BerthVolumeDegraded
        expr: max by (namespace, persistentvolumeclaim, volume_id) (berth_volume_problem{reason="VolumeDegraded"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "EC2 reports the volume of {{ $labels.namespace }}/{{ $labels.persistentvolumeclaim }} slow."
          runbook_url: docs/troubleshooting.md#volume-impaired
      - alert: BerthKeyUnusable
        expr: max by (namespace, persistentvolumeclaim, volume_id, reason) (berth_volume_problem{reason=~"KeyUnusable|KeyPendingDeletion"})
        labels: {severity: critical}
        annotations:
          summary: "The KMS key of {{ $labels.namespace }}/{{ $labels.persistentvolumeclaim }} is unusable or pending deletion."
          runbook_url: docs/troubleshooting.md#key-unusable
      - alert: BerthDiskGone
        expr: max by (namespace, persistentvolumeclaim, volume_id) (berth_volume_problem{reason="DiskGone"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The mount of {{ $labels.namespace }}/{{ $labels.persistentvolumeclaim }} is dead."
          runbook_url: docs/troubleshooting.md#disk-gone
      - alert: BerthFilesystemReadOnly
        expr: max by (namespace, persistentvolumeclaim, volume_id) (berth_volume_problem{reason="FilesystemReadOnly"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The file system of {{ $labels.namespace }}/{{ $labels.persistentvolumeclaim }} has stopped taking writes."
          runbook_url: docs/troubleshooting.md#file-system-read-only
      - alert: BerthWrongDisk
        expr: max by (namespace, persistentvolumeclaim, volume_id) (berth_volume_problem{reason="WrongDisk"})
        labels: {severity: critical}
        annotations:
          summary: "Another volume is mounted in place of that of {{ $labels.namespace }}/{{ $labels.persistentvolumeclaim }}."
          runbook_url: docs/troubleshooting.md#wrong-disk
      - alert: BerthNearlyFull
        expr: max by (namespace, persistentvolumeclaim, volume_id) (berth_volume_problem{reason="NearlyFull"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.persistentvolumeclaim }} is nearly full."
          runbook_url: docs/troubleshooting.md#nearly-full
      - alert: BerthCannotGrow
        expr: max by (namespace, persistentvolumeclaim, volume_id, reason) (berth_volume_problem{reason=~"AtMaximum|OutOfChanges|GrowthFailed|GrowthConflict"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.persistentvolumeclaim }} cannot grow ({{ $labels.reason }})."
          runbook_url: docs/troubleshooting.md#claim-cannot-grow
      - alert: BerthSettingHasNoEffect
        expr: max by (namespace, persistentvolumeclaim, volume_id, reason) (berth_volume_problem{reason=~"InvalidAnnotation|KeepFailed|TaggingFailed|RestartBlocked"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "What {{ $labels.namespace }}/{{ $labels.persistentvolumeclaim }} asks of Berth is not being done ({{ $labels.reason }})."
          runbook_url: docs/troubleshooting.md#setting-has-no-effect
      - alert: BerthRefusing
        expr: sum by (operation) (increase(berth_refusals_total[10m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Berth keeps refusing {{ $labels.operation }} to protect data."
          runbook_url: docs/troubleshooting.md#refused-to-protect-data
      - alert: BerthDetachStuck
        expr: max by (volume_id, instance_id) (aws_ebs_csi_ec2_detach_pending_seconds_total) > 300
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.volume_id }} has been detaching from {{ $labels.instance_id }} for over five minutes."
          runbook_url: docs/troubleshooting.md#stuck-attachment
      - alert: BerthThrottled
        expr: sum by (operation_name) (rate(aws_ebs_csi_api_request_throttles_total[5m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "AWS keeps throttling {{ $labels.operation_name }}."
          runbook_url: docs/troubleshooting.md#throttled
      - alert: BerthHealthCheckFailing
        expr: berth_health_check_success == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A {{ $labels.side }} cannot check its volumes, so other alerts may be missed."
          runbook_url: docs/troubleshooting.md#health-check-failing
      - alert: BerthFailoverHeldUp
        expr: sum by (action) (increase(berth_failover_actions_total{action=~"capped|failed"}[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Failover of nodes that are down is held up ({{ $labels.action }})."
          runbook_url: docs/troubleshooting.md#failover-held-up
