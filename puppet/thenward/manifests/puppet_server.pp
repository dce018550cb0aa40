# @summary Has a Puppet Server send facts, catalogs and reports to Thenward.
#
# It changes single settings and declares no file, so it can be used beside puppetlabs-puppetdb. With that module, give
# its servers as `beside`, and set `terminus_package` to false.
#
# @param server The fleet listener, or several with commas between them. Thenward must name this machine's certificate as a compiler.
# @param beside The PuppetDBs that go on answering queries. With none, Thenward answers, and compiles fail while it is down.
# @param reports Report processors to add beside puppetdb. Those that puppet.conf lists already are kept.
# @param terminus_package The package's name, or false where it is installed some other way. By default, that of Debian, Puppet or OpenVox.
# @param service Restarted on a change, and after its certificate has been renewed, unless this is false.
# @param confdir
# @param puppet
class thenward::puppet_server (
  Pattern[/\Ahttps:\/\/\S+\z/]           $server,
  Array[Pattern[/\Ahttps:\/\/[^\s,]+\z/]] $beside           = [],
  Array[Pattern[/\A\w+\z/]]              $reports          = [],
  Variant[String[1], Boolean]            $terminus_package = true,
  Variant[String[1], Boolean[false]]     $service          = 'puppetserver',
  String[1]                              $confdir          = $settings::confdir,
  String[1]                              $puppet           = 'puppet',
) {
  $restart = if $service { Exec['restart Puppet Server for Thenward'] }
  $path = "${facts['path']}:/opt/puppetlabs/bin"

  $usual_package = case [$facts['aio_agent_version'], $facts['implementation'], $facts['os']['family']] {
    [Undef, Any, 'Debian']: { 'puppet-terminus-puppetdb' }
    [Any, 'openvox', Any]:  { 'openvoxdb-termini' }
    default:                { 'puppetdb-termini' }
  }
  if $terminus_package {
    package { if $terminus_package =~ String { $terminus_package } else { $usual_package }:
      ensure => installed,
      before => Exec['route facts to Thenward'],
    }
  }

  $routes = "${confdir}/routes.yaml"
  exec { 'route facts to Thenward':
    command => ['sh', '-c', 'umask 022; printf "%s\n" server: "  facts:" "    terminus: puppetdb" "    cache: json" >>"$0"', $routes],
    unless  => [['grep', '-Eqs', 'terminus: *.?puppetdb', $routes]],
    path    => $path,
    notify  => $restart,
  }

  $terminus = if $beside.empty {
    { 'server_urls' => $server }
  } else {
    { 'server_urls' => $beside.join(','), 'submit_only_server_urls' => $server, 'command_broadcast' => String(true) }
  }
  $terminus_file = "${confdir}/puppetdb.conf"
  $terminus.each |$name, $value| {
    $line = "${name}=${value}".regsubst('/(,|$)', '\1', 'G')
    exec { "set ${name} for Thenward":
      command => [$puppet, 'config', 'set', $name, $value, '--section', 'main', '--config', $terminus_file],
      unless  => [['sh', '-c', 'tr -d " \t\r" <"$0" | sed "s|/,|,|g; s|/$||" | grep -Fqx "$1"', $terminus_file, $line]],
      path    => $path,
      umask   => '022',
      before  => Exec['route facts to Thenward'],
      notify  => $restart,
    }
  }
  # The terminus refuses a server that is in both lists.
  if $beside.empty {
    exec { 'stop sending to Thenward beside a PuppetDB':
      command => ['sed', '-i', '/^[[:space:]]*submit_only_server_urls/d', $terminus_file],
      onlyif  => [['grep', '-Eqs', "^[[:space:]]*submit_only_server_urls.*${server.split(',')[0]}", $terminus_file]],
      path    => $path,
      notify  => $restart,
    }
  }

  $wanted = {
    'storeconfigs'         => String(true),
    'storeconfigs_backend' => 'puppetdb',
  }
  $place = ['--section', 'server', '--config', "${confdir}/puppet.conf"]
  $wanted.each |$name, $value| {
    exec { "set ${name} for Thenward":
      command => [$puppet, 'config', 'set', $name, $value] + $place,
      unless  => [['sh', '-c', 'value=$1; shift; [ "$("$@")" = "$value" ]', 'sh', $value, $puppet, 'config', 'print', $name] + $place],
      path    => $path,
      require => Exec['route facts to Thenward'],
      notify  => $restart,
    }
  }

  # The shell gets a processor's name as $0, Puppet as $1, and the place of the setting as its other arguments.
  $read_processors = 'puppet=$1; shift; listed=$("$puppet" config print reports "$@" | tr -d " " | sed "s/^none$//")'
  $add_processor = '"$puppet" config set reports "${listed:+$listed,}$0" "$@"' # lint:ignore:single_quote_string_with_variables
  $has_processor = 'echo ",$listed," | grep -Fq ",$0,"'
  (['puppetdb'] + $reports).unique.each |$processor| {
    exec { "add the report processor ${processor} for Thenward":
      command => ['sh', '-c', "${read_processors}; ${add_processor}", $processor, $puppet] + $place,
      unless  => [['sh', '-c', "${read_processors}; ${has_processor}", $processor, $puppet] + $place],
      path    => $path,
      require => Exec['route facts to Thenward'],
      notify  => $restart,
    }
  }

  # Not a service resource, which the site's own code most likely has.
  if $service {
    exec { 'restart Puppet Server for Thenward':
      command     => ['systemctl', 'try-restart', $service],
      path        => $path,
      refreshonly => true,
    }

    # Puppet Server shows the certificate that it started with, so a renewed one would go unused until the old one expires.
    $read_start = 'started=$(systemctl show --value -p ActiveEnterTimestamp "$0")'
    $is_newer = '[ -n "$started" ] && [ -n "$(find "$1" -newermt "$started")" ]'
    exec { 'restart Puppet Server with its renewed certificate':
      command => ['systemctl', 'try-restart', $service],
      onlyif  => [['sh', '-c', "${read_start} && ${is_newer}", $service, "${settings::certdir}/${trusted['certname']}.pem"]],
      path    => $path,
      require => Exec['restart Puppet Server for Thenward'],
    }
  }
}
