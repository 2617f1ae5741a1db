# For promtool test rules. Each alert is quiet for the lesser case, or before its time, and then fires.
rule_files: [../../../charts/berth/files/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'berth_volume_problem{namespace="shop",persistentvolumeclaim="db",volume_id="vol-1",reason="VolumeGone"}', values: _x5 1x30}
      - {series: 'berth_volume_problem{namespace="shop",persistentvolumeclaim="other",volume_id="vol-2",reason="KeyUnusable"}', values: 1x30}
    alert_rule_test:
      - {alertname: BerthVolumeLost, eval_time: 4m}
      - alertname: BerthVolumeLost
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: shop, persistentvolumeclaim: db, volume_id: vol-1, reason: VolumeGone}
            exp_annotations:
              summary: The volume of shop/db is deleted or has failed.
              runbook_url: docs/troubleshooting.md#volume-gone
  - interval: 1m
    input_series:
      - {series: 'berth_volume_problem{namespace="shop",persistentvolumeclaim="db",volume_id="vol-1",reason="VolumeImpaired"}', values: _x5 1x30}
      - {series: 'berth_volume_problem{namespace="shop",persistentvolumeclaim="other",volume_id="vol-2",reason="KeyUnusable"}', values: 1x30}
    alert_rule_test:
      - {alertname: BerthVolumeImpaired, eval_time: 6m}
      - alertname: BerthVolumeImpaired
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: shop, persistentvolumeclaim: db, volume_id: vol-1}
            exp_annotations:
              summary: EC2 reports the volume of shop/db impaired.
              runbook_url: docs/troubleshooting.md#volume-impaired
  - interval: 1m
    input_series:
      - {series: 'berth_volume_problem{namespace="shop",persistentvolumeclaim="db",volume_id="vol-1",reason="VolumeDegraded"}', values: _x5 1x30}
      - {series: 'berth_volume_problem{namespace="shop",persistentvolumeclaim="other",volume_id="vol-2",reason="KeyUnusable"}', values: 1x30}
    alert_rule_test:
      - {alertname: BerthVolumeDegraded, eval_time: 19m}
      - alertname: BerthVolumeDegraded
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, persistentvolumeclaim: db, volume_id: vol-1}
            exp_annotations:
              summary: EC2 reports the volume of shop/db slow.
              runbook_url: docs/troubleshooting.md#volume-impaired
  - interval: 1m
    input_series:
      - {series: 'berth_volume_problem{namespace="shop",persistentvolumeclaim="db",volume_id="vol-1",reason="KeyPendingDeletion"}', values: _x5 1x30}
      - {series: 'berth_volume_problem{namespace="shop",persistentvolumeclaim="other",volume_id="vol-2",reason="DiskGone"}', values: 1x30}
    alert_rule_test:
      - {alertname: BerthKeyUnusable, eval_time: 4m}
      - alertname: BerthKeyUnusable
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: shop, persistentvolumeclaim: db, volume_id: vol-1, reason: KeyPendingDeletion}
            exp_annotations:
              summary: The KMS key of shop/db is unusable or pending deletion.
              runbook_url: docs/troubleshooting.md#key-unusable
  - interval: 1m
    input_series:
      - {series: 'berth_volume_problem{namespace="shop",persistentvolumeclaim="db",volume_id="vol-1",reason="DiskGone"}', values: _x5 1x30}
      - {series: 'berth_volume_problem{namespace="shop",persistentvolumeclaim="other",volume_id="vol-2",reason="KeyUnusable"}', values: 1x30}
    alert_rule_test:
      - {alertname: BerthDiskGone, eval_time: 6m}
      - alertname: BerthDiskGone
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: shop, persistentvolumeclaim: db, volume_id: vol-1}
            exp_annotations:
              summary: The mount of shop/db is dead.
              runbook_url: docs/troubleshooting.md#disk-gone
  - interval: 1m
    input_series:
      - {series: 'berth_volume_problem{namespace="shop",persistentvolumeclaim="db",volume_id="vol-1",reason="FilesystemReadOnly"}', values: _x5 1x30}
      - {series: 'berth_volume_problem{namespace="shop",persistentvolumeclaim="other",volume_id="vol-2",reason="KeyUnusable"}', values: 1x30}
    alert_rule_test:
      - {alertname: BerthFilesystemReadOnly, eval_time: 6m}
      - alertname: BerthFilesystemReadOnly
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: shop, persistentvolumeclaim: db, volume_id: vol-1}
            exp_annotations:
              summary: The file system of shop/db has stopped taking writes.
              runbook_url: docs/troubleshooting.md#file-system-read-only
  - interval: 1m
    input_series:
      - {series: 'berth_volume_problem{namespace="shop",persistentvolumeclaim="db",volume_id="vol-1",reason="WrongDisk"}', values: _x5 1x30}
      - {series: 'berth_volume_problem{namespace="shop",persistentvolumeclaim="other",volume_id="vol-2",reason="KeyUnusable"}', values: 1x30}
    alert_rule_test:
      - {alertname: BerthWrongDisk, eval_time: 4m}
      - alertname: BerthWrongDisk
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: shop, persistentvolumeclaim: db, volume_id: vol-1}
            exp_annotations:
              summary: Another volume is mounted in place of that of shop/db.
              runbook_url: docs/troubleshooting.md#wrong-disk
  - interval: 1m
    input_series:
      - {series: 'berth_refusals_total{operation="NodeStageVolume"}', values: 0+1x30}
      - {series: 'berth_refusals_total{operation="NodePublishVolume"}', values: 0 0 1x30}
    alert_rule_test:
      - {alertname: BerthRefusing, eval_time: 9m}
      - alertname: BerthRefusing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, operation: NodeStageVolume}
            exp_annotations:
              summary: Berth keeps refusing NodeStageVolume to protect data.
              runbook_url: docs/troubleshooting.md#refused-to-protect-data
  - interval: 1m
    input_series:
      - {series: 'aws_ebs_csi_ec2_detach_pending_seconds_total{volume_id="vol-1",instance_id="i-1"}', values: 60+60x10}
    alert_rule_test:
      - {alertname: BerthDetachStuck, eval_time: 4m}
      - alertname: BerthDetachStuck
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, volume_id: vol-1, instance_id: i-1}
            exp_annotations:
              summary: vol-1 has been detaching from i-1 for over five minutes.
              runbook_url: docs/troubleshooting.md#stuck-attachment
  - interval: 1m
    input_series:
      - {series: 'aws_ebs_csi_api_request_throttles_total{operation_name="AttachVolume"}', values: 0+60x30}
      - {series: 'aws_ebs_csi_api_request_throttles_total{operation_name="CreateTags"}', values: 0+1x30}
    alert_rule_test:
      - {alertname: BerthThrottled, eval_time: 14m}
      - alertname: BerthThrottled
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, operation_name: AttachVolume}
            exp_annotations:
              summary: AWS keeps throttling AttachVolume.
              runbook_url: docs/troubleshooting.md#throttled
  - interval: 1m
    input_series:
      - {series: 'berth_health_check_success{side="controller"}', values: 0x30}
      - {series: 'berth_health_check_success{side="node"}', values: 1x30}
    alert_rule_test:
      - {alertname: BerthHealthCheckFailing, eval_time: 14m}
      - alertname: BerthHealthCheckFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, side: controller}
            exp_annotations:
              summary: A controller cannot check its volumes, so other alerts may be missed.
              runbook_url: docs/troubleshooting.md#health-check-failing
  - interval: 1m
    input_series:
      - {series: 'berth_failover_actions_total{action="failed"}', values: 0+2x30}
      - {series: 'berth_failover_actions_total{action="tainted"}', values: 0+2x30}
    alert_rule_test:
      - {alertname: BerthFailoverHeldUp, eval_time: 4m}
      - alertname: BerthFailoverHeldUp
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, action: failed}
            exp_annotations:
              summary: Failover of nodes that are down is held up (failed).
              runbook_url: docs/troubleshooting.md#failover-held-up
  - interval: 1m
    input_series:
      - {series: 'berth_volume_problem{namespace="shop",persistentvolumeclaim="db",volume_id="vol-1",reason="NearlyFull"}', values: _x5 1x30}
      - {series: 'berth_volume_problem{namespace="shop",persistentvolumeclaim="other",volume_id="vol-2",reason="KeyUnusable"}', values: 1x30}
    alert_rule_test:
      - {alertname: BerthNearlyFull, eval_time: 9m}
      - alertname: BerthNearlyFull
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: shop, persistentvolumeclaim: db, volume_id: vol-1}
            exp_annotations:
              summary: shop/db is nearly full.
              runbook_url: docs/troubleshooting.md#nearly-full
  - interval: 1m
    input_series:
      - {series: 'berth_volume_problem{namespace="shop",persistentvolumeclaim="db",volume_id="vol-1",reason="AtMaximum"}', values: _x5 1x30}
      - {series: 'berth_volume_problem{namespace="shop",persistentvolumeclaim="other",volume_id="vol-2",reason="KeyUnusable"}', values: 1x30}
    alert_rule_test:
      - {alertname: BerthCannotGrow, eval_time: 9m}
      - alertname: BerthCannotGrow
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, persistentvolumeclaim: db, volume_id: vol-1, reason: AtMaximum}
            exp_annotations:
              summary: shop/db cannot grow (AtMaximum).
              runbook_url: docs/troubleshooting.md#claim-cannot-grow
  - interval: 1m
    input_series:
      - {series: 'berth_volume_problem{namespace="shop",persistentvolumeclaim="db",volume_id="vol-1",reason="InvalidAnnotation"}', values: _x5 1x30}
      - {series: 'berth_volume_problem{namespace="shop",persistentvolumeclaim="other",volume_id="vol-2",reason="KeyUnusable"}', values: 1x30}
    alert_rule_test:
      - {alertname: BerthSettingHasNoEffect, eval_time: 19m}
      - alertname: BerthSettingHasNoEffect
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, persistentvolumeclaim: db, volume_id: vol-1, reason: InvalidAnnotation}
            exp_annotations:
              summary: What shop/db asks of Berth is not being done (InvalidAnnotation).
              runbook_url: docs/troubleshooting.md#setting-has-no-effect
