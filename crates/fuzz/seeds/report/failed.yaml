--- !ruby/object:Puppet::Transaction::Report
host: a
time: '2026-01-01T10:00:00.5+01:00'
status: failed
configuration_version: 17
transaction_completed: true
metrics:
  time: { values: [[total, Total, 2.5]] }
  resources: { values: [[total, Total, 12], [failed, Failed, 1]] }
logs:
- { level: err, source: Puppet, message: 'Failed to apply catalog: no', tags: &tags [err], line: 3 }
- { level: notice, source: Puppet, message: !binary "aGk=", tags: *tags }
resource_statuses:
  File[/a]:
    resource_type: File
    title: /a
    time: '2026-01-01T10:00:01+01:00'
    events:
    - { status: failure, time: '2026-01-01T10:00:01+01:00', previous_value: [a], desired_value: 1 }
