#!/usr/bin/env bash
# The benchmark `growth` of bench-fleet, which sources this file: each input at a usual size, and at ten times that.
# shellcheck disable=SC2154 # bench-fleet sets `console`.

sized() { echo $((($1 * ${BENCH_PERCENT:-100} + 99) / 100)); }

grow_resources() {
  local scale
  for scale in 0.3 3; do
    part "resources: catalogs of $scale times the usual size"
    start_afresh
    flood --nodes "$(sized 100)" --scale $scale
    flood --nodes "$(sized 100)" --scale $scale --first-run 1
    query --patience 1 --only by_class by_title_pattern by_parameter by_tag limit_10 catalogs_limit_10 one_catalog
    pages --patience 1 '/nodes/{node}?tab=resources'
  done
}

# Each node exports its sshkeys, and collects the files that are tagged with its name.
grow_exports() {
  local known=0 nodes small=(--scale 0 --keep-alive)
  start_afresh
  for nodes in "$(sized 400)" "$(sized 4000)" "$(sized 6000)"; do
    part "exports: $nodes nodes"
    flood "${small[@]}" --send own-collector catalog --first-node "$known" --nodes $((nodes - known))
    known=$nodes
    query --patience 1 --only collect_all_sshkeys collect_by_tag
    part "exports: one node exports to each of $nodes"
    flood "${small[@]}" --send catalog --first-node $((10000 + nodes)) --nodes 1 --export-to "$nodes"
  done
}

grow_facts() {
  local facts
  for facts in 0 2000; do
    part "facts: $facts further ones"
    start_afresh
    flood --nodes "$(sized 1000)" --send facts --runs 2 --extra-facts $facts --keep-alive
    query --patience 1 --only one_node_facts fact_filter
    pages /nodes '/nodes/{node}?tab=facts' '/facts?path=kernelrelease'
  done
}

# Every run fails, so each is an event too.
grow_events() {
  local known=0 runs nodes
  nodes=$(sized 100)
  local history=(--nodes "$nodes" --send report --failing 100 --short-reports --scale 0.3 --keep-alive
    --change-every 25 --epoch $((EPOCHSECONDS - 500 * 1800)))
  start_afresh
  for runs in 50 500; do
    part "events: $((runs * nodes)) failed runs"
    flood "${history[@]}" --first-run $known --runs $((runs - known))
    known=$runs
    query --patience 1 --only newest_100_reports latest_failed_events by_configuration_version
    pages / '/nodes/{node}' '/timeline?minutes=20160' /events '/events?type=run.failed'
  done
}

# The server is stopped before the database is weighed, which empties its write-ahead log.
noop_runs() {
  local nodes before
  nodes=$(sized 100)
  before=$(stat --format %s "$folder/data/thenward.db")
  start_thenward
  flood --nodes "$nodes" --send report --noop-events 300 --epoch $((EPOCHSECONDS - 20 * 1800)) --first-run "$1" --runs "$2"
  stop_thenward
  echo "{\"name\": \"stored\", \"bytes_each\": $((($(stat --format %s "$folder/data/thenward.db") - before) / nodes / $2))}"
}

grow_noop() {
  part "noop: the first run with 300 events"
  start_afresh
  stop_thenward
  noop_runs 0 1
  part "noop: later runs with the same events"
  noop_runs 1 10
}

grow_streams() {
  part streams
  start_afresh
  load streams "${console[@]}" --streams "$(sized 500)" --events "$(sized 200)"
}

growth() {
  local name
  (($#)) || set -- resources exports facts events noop streams
  for name; do "grow_$name"; done
}
