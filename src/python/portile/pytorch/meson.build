operator_files = [
  '__init__.py',
  '_arguments.py',
  '_attention.py',
  '_batching.py',
  '_blocksparse.py',
  '_dense.py',
  '_operator.py',
  '_shapes.py',
  '_softmax.py',
  '_taylor.py',
]
interpreter.install_sources(operator_files, pure: false, subdir: 'portile/pytorch')

foreach name : operator_files
  configure_file(input: name, output: name, copy: true)
endforeach
