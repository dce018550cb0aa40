# @summary Has a Puppet Server send facts, catalogs and reports to Thenward.
#
# It owns puppetdb.conf and routes.yaml, and changes single settings in puppet.conf.
#
# @param server The fleet listener, or several with commas between them. Thenward must name this machine's certificate as a compiler.
# @param beside The PuppetDBs that go on answering queries. With none, Thenward answers, and compiles fail while it is down.
# @param reports The report processors beside puppetdb.
# @param terminus_package False where it is installed some other way. Debian calls it puppet-terminus-puppetdb.
# @param service Restarted on a change, unless this is false.
# @param confdir
# @param puppet
class thenward::puppet_server (
  Pattern[/\Ahttps:\/\/\S+\z/]           $server,
  Array[Pattern[/\Ahttps:\/\/[^\s,]+\z/]] $beside           = [],
  Array[Pattern[/\A\w+\z/]]              $reports          = [],
  Variant[String[1], Boolean[false]]     $terminus_package = 'puppetdb-termini',
  Variant[String[1], Boolean[false]]     $service          = 'puppetserver',
  String[1]                              $confdir          = $settings::confdir,
  String[1]                              $puppet           = 'puppet',
) {
  $restart = if $service { Exec['restart Puppet Server for Thenward'] }
  $path = "${facts['path']}:/opt/puppetlabs/bin"

  if $terminus_package {
    package { $terminus_package:
      ensure => installed,
      before => File["${confdir}/puppetdb.conf"],
    }
  }

  $urls = if $beside.empty {
    ["server_urls = ${server}"]
  } else {
    ["server_urls = ${beside.join(',')}", "submit_only_server_urls = ${server}", 'command_broadcast = true']
  }

  file { "${confdir}/puppetdb.conf":
    mode    => '0644',
    content => (['[main]'] + $urls + ['']).join("\n"),
    notify  => $restart,
  }
  -> file { "${confdir}/routes.yaml":
    mode    => '0644',
    content => "server:\n  facts:\n    terminus: puppetdb\n    cache: json\n",
    notify  => $restart,
  }

  $wanted = {
    'storeconfigs'         => String(true),
    'storeconfigs_backend' => 'puppetdb',
    'reports'              => (['puppetdb'] + $reports).unique.join(','),
  }
  $wanted.each |$name, $value| {
    $place = ['--section', 'server', '--config', "${confdir}/puppet.conf"]
    exec { "set ${name} for Thenward":
      command => [$puppet, 'config', 'set', $name, $value] + $place,
      unless  => [['sh', '-c', 'value=$1; shift; [ "$("$@")" = "$value" ]', 'sh', $value, $puppet, 'config', 'print', $name] + $place],
      path    => $path,
      require => File["${confdir}/routes.yaml"],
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
  }
}
