target_sources(seqparity_core PRIVATE backend.cc case.cc finding.cc limits.cc network_pass.cc steps.cc task.cc tensor.cc)
