# @summary Installs Thenward's agent, which signs in with Puppet's certificate.
#
# @param server The fleet listener, several with commas between them, or srv:DOMAIN.
# @param ca_file The CA that signed the server's certificate. Puppet's own by default.
# @param tasks The sources of folders of tasks, such as puppet:///modules/profile/tasks. Any other task is removed.
# @param options Further flags, such as ['--fact', 'rack=a'].
# @param package_source A .deb or an .rpm on the node, where no repository has the package.
# @param manage_package False where the agent comes some other way.
# @param manage_service False where there is no systemd.
# @param config_dir
# @param tasks_dir
class thenward::agent (
  Pattern[/\A(https:|srv:)\S+\z/]   $server,
  Optional[Pattern[/\A\/\S+\z/]]    $ca_file        = undef,
  Array[String[1]]                  $tasks          = [],
  Array[Pattern[/\A[^\s"'\\]+\z/]]  $options        = [],
  Optional[String[1]]               $package_source = undef,
  Boolean                           $manage_package = true,
  Boolean                           $manage_service = true,
  String[1]                         $config_dir     = '/etc/thenward-agent',
  Pattern[/\A\/\S+\z/]              $tasks_dir      = '/etc/thenward-agent/tasks',
) {
  if $manage_package {
    package { 'thenward-agent':
      ensure   => installed,
      source   => $package_source,
      provider => if $package_source { if $facts['os']['family'] == 'Debian' { 'dpkg' } else { 'rpm' } },
      before   => File[$config_dir],
    }
  }

  # Puppet's own packages and Debian's keep it in different places.
  $puppet_ca = if $facts['aio_agent_version'] { '/etc/puppetlabs/puppet/ssl/certs/ca.pem' } else { '/var/lib/puppet/ssl/certs/ca.pem' }
  $settings = {
    'SERVER'  => $server,
    'CA_FILE' => $ca_file.lest || { $puppet_ca },
    'NAME'    => $trusted['certname'],
    'OPTIONS' => (['--tasks', $tasks_dir] + $options).join(' '),
  }

  file { $config_dir:
    ensure => directory,
  }

  # The file that this replaces may hold an enrolment token, which must reach neither a report nor a filebucket.
  file { "${config_dir}/environment":
    mode      => '0600',
    show_diff => false,
    backup    => false,
    content   => $settings.map |$name, $value| { "THENWARD_AGENT_${name}=${value}\n" }.join,
  }

  file { $tasks_dir:
    ensure       => directory,
    source       => if $tasks.empty { undef } else { $tasks },
    sourceselect => all,
    recurse      => true,
    purge        => true,
    force        => true,
    mode         => '0755',
  }

  # A job outlives the restart, so this is safe in a run that the agent itself has started.
  if $manage_service {
    service { 'thenward-agent':
      ensure    => running,
      enable    => true,
      subscribe => File["${config_dir}/environment"],
    }
  }
}
