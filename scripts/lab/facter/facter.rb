# First on RUBYLIB, this makes every Facter use facter.conf, so that no test asks a cloud's metadata address.
module Facter
  class ConfigReader
    singleton_class.prepend(Module.new do
      def init(_path = nil)
        super(File.join(__dir__, 'facter.conf'))
      end
    end)
  end
end

real = $LOAD_PATH.map { |d| File.expand_path('facter.rb', d) }
                 .find { |f| File.file?(f) && !File.identical?(f, __FILE__) }
abort 'cannot find Facter' unless real
load real

blocked = Facter::Options[:blocked_facts].to_a + Facter::Options[:block_list].to_a
missing = %w[ec2_metadata ec2_userdata gce az_metadata cloud] - blocked
abort "cloud facts are not blocked: #{missing.join(', ')}" unless missing.empty?
