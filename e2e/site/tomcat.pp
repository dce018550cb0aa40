# A real Tomcat in a scratch folder. Its page holds an answer from MariaDB, so the run fails unless that is up.
$home = "${facts['lab_root']}/tomcat"

file { [$home, "${home}/conf", "${home}/logs", "${home}/temp", "${home}/webapps", "${home}/webapps/ROOT"]:
  ensure => directory,
}

-> file { "${home}/conf/server.xml":
  content => @("XML"),
    <Server port="-1">
      <Service name="lab">
        <Connector address="127.0.0.1" port="${facts['tomcat_port']}" />
        <Engine name="lab" defaultHost="localhost"><Host name="localhost" appBase="webapps" /></Engine>
      </Service>
    </Server>
    | XML
}

-> file { "${home}/conf/web.xml":
  content => @(XML),
    <web-app>
      <servlet>
        <servlet-name>files</servlet-name>
        <servlet-class>org.apache.catalina.servlets.DefaultServlet</servlet-class>
      </servlet>
      <servlet-mapping><servlet-name>files</servlet-name><url-pattern>/</url-pattern></servlet-mapping>
      <welcome-file-list><welcome-file>index.txt</welcome-file></welcome-file-list>
    </web-app>
    | XML
}

-> exec { 'ask the database':
  command => "mariadb --no-defaults -h 127.0.0.1 -P ${facts['mysql_port']} -u root -Ne 'SELECT VERSION()' >index.txt",
  cwd     => "${home}/webapps/ROOT",
  path    => ['/usr/bin', '/bin'],
}

-> service { 'lab-tomcat':
  ensure   => running,
  provider => base,
  start    => "env CATALINA_BASE=${home} CATALINA_PID=${home}/pid setsid /usr/share/tomcat10/bin/catalina.sh start",
  status   => "test -e ${home}/pid",
}
