# A parent project with settings that would break the library, if they reached it.
project('parent', 'c', 'cpp',
  default_options: ['c_std=c99', 'cpp_std=c++17', 'warning_level=3', 'werror=true', 'unity=on'])
add_global_arguments('-D_GNU_SOURCE', '-fvisibility=hidden', '-Wconversion', '-Wpadded',
  '-Werror=declaration-after-statement', language: 'c')

delayq = dependency('delayq', fallback: 'delayq')
message('Found delayq', delayq.version())

executable('app', 'app.c', dependencies: delayq)
executable('unwind', 'unwind.cpp', dependencies: delayq)
shared_module('plugin', 'plugin.c', dependencies: delayq)
