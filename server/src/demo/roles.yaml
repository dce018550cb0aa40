base:
  environment: production
  classes:
    profile::base:
    chrony: { servers: [time.sample.test] }
  parameters: { patch_window: sunday }
service:
  description: What every service of ours needs.
  classes: [profile::logging, profile::metrics]
shop:
  description: The storefront.
  inherits: service
  environments: [staging]
  classes:
    nginx:
    profile::shop: { workers: 8 }
  parameters: { patch_window: tuesday }
worker:
  inherits: service
  match: name ~ "^worker"
  classes: [profile::worker]
proxy:
  classes: [haproxy]
postgres:
  protected: true
  match: name ~ "^pg\d"
  classes: [postgresql::server, profile::backup]
tomcat:
  inherits: service
  classes: [tomcat]
web:
  description: The scaling group’s machines.
  inherits: service
  classes: [nginx]
mysql:
  classes: [mysql::server]
haproxy:
  classes: [haproxy]
  subscriptions: on
