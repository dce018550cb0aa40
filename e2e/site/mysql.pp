# A real MariaDB in a scratch folder. Like many init scripts, the start command returns before the server answers.
$home = "${facts['lab_root']}/mariadb"

file { $home:
  ensure => directory,
}

-> file { "${home}/my.cnf":
  content => @("CONFIG"),
    [mariadbd]
    user = ${facts['identity']['user']}
    datadir = ${home}/data
    socket = ${home}/socket
    pid-file = ${home}/pid
    tmpdir = ${home}
    bind-address = 127.0.0.1
    port = ${facts['mysql_port']}
    skip-name-resolve
    innodb-buffer-pool-size = 32M
    innodb-log-file-size = 8M
    | CONFIG
}

-> exec { 'create the database':
  command => "mariadb-install-db --defaults-file=${home}/my.cnf --auth-root-authentication-method=normal --skip-name-resolve",
  path    => ['/usr/bin', '/bin', '/usr/sbin'],
  creates => "${home}/data/mysql",
}

-> service { 'lab-mariadb':
  ensure   => running,
  provider => base,
  start    => "setsid -f sh -c 'sleep 3; exec /usr/sbin/mariadbd --defaults-file=${home}/my.cnf' >${home}/log 2>&1",
  status   => "test -e ${home}/pid",
}
