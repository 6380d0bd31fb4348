seqparity_library(harness LEVEL 1
  SOURCES
    adapters/adapted_call.cc adapters/backends.cc adapters/declaration.cc adapters/kernel_adapter.cc
    adapters/plugin.cc adapters/plugin_cuda.cc adapters/plugin_description.cc
    commands/batch.cc commands/campaign.cc commands/gate.cc commands/rows.cc commands/second_offers.cc
    commands/settings.cc commands/single_case.cc
    guard/float_environment.cc guard/guarded_buffer.cc guard/guarded_run.cc
    properties/call_experiments.cc properties/checked_case.cc properties/difference_experiments.cc
    properties/large_experiment.cc
    properties/oracle_experiments.cc properties/sequence_experiments.cc properties/verdicts.cc
    triage/triage.cc
    worker/case_runner.cc worker/channel.cc worker/child_process.cc worker/interrupts.cc worker/supervisor.cc
    worker/task.cc worker/worker.cc
  USES seqparity::diagnosis seqparity::formats seqparity::golden seqparity::reports
  PRIVATE_USES
    seqparity::cpu seqparity::gpu_backends seqparity::openblas seqparity::reference seqparity::selftest_kernels
    seqparity::plugin Threads::Threads ${CMAKE_DL_LIBS})
