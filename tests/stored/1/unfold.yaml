# Unfolds four observables of jets at once. The data are a second simulation, so their truth is known.
# Edit this file, then: sideband run job.yaml
samples:
  simulation: {files: demo_files/simulation.root, weight: genWeight}
  data: {files: demo_files/nature.root}

unfold:
  simulation: simulation
  data: data
  truth: data # only for comparison
  pass_truth: GenJet_pt > 200
  pass_reco: trigger && Jet_pt > 200
  unfolder:
    method: omnifold
    truth: [GenJet_pt, GenJet_mass, GenJet_width, nGenPart]
    reco: [Jet_pt, Jet_mass, Jet_width, nPFCand]
    bootstraps: 8 # few, to be quick
  observables:
    GenJet_mass: {bins: 15, range: [0, 75]}
    nGenPart: {bins: 12, range: [3.5, 51.5]}
    GenJet_mass / GenJet_pt: {bins: 12, range: [0, 0.3], reco: Jet_mass / Jet_pt} # binned afterwards
  systematics:
    mass_scale:
      up: {columns: {Jet_mass: Jet_mass * 1.01}}
      down: {columns: {Jet_mass: Jet_mass * 0.99}}
