seqparity_library(harness
  SOURCES
    backends.cc batch.cc campaign.cc causes.cc channel.cc examine.cc examiner.cc float_environment.cc gate.cc guarded_buffer.cc
    guarded_run.cc investigation.cc rows.cc second_offers.cc selftest.cc settings.cc single_case.cc trial.cc verdicts.cc worker.cc
    call_experiments.cc large_experiment.cc oracle_experiments.cc sequence_experiments.cc
    child_process.cc interrupts.cc supervisor.cc
    declaration.cc foreign.cc foreign_call.cc plugin.cc plugin_cuda.cc plugin_description.cc
  USES seqparity::formats seqparity::fuzz seqparity::golden seqparity::oracle seqparity::reports
  PRIVATE_USES
    seqparity::cpu seqparity::gpu_backends seqparity::openblas seqparity::reference seqparity::specimens Threads::Threads
    seqparity::plugin ${CMAKE_DL_LIBS})
