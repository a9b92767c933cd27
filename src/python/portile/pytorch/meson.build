interpreter.install_sources(operator_files, pure: false, subdir: 'portile/pytorch')

foreach name : operator_files
  configure_file(input: name, output: name, copy: true)
endforeach
