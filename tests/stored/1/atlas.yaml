# Flat ntuples in MeV, with a tree of weight sums and a tree for each systematic variation.
luminosity: 3
tree: nominal
generator_weight: weight_mc
sum_of_weights: {tree: sumWeights, branch: totalEventsWeighted}
weight: weight_pileup * weight_bTagSF
define:
  GeV: 1000
  met: met_met / GeV
  ht: sum(jet_pt) / GeV
  mt: sqrt(2 * mu_pt[0] * met_met * (1 - cos(mu_phi[0] - met_phi))) / GeV
  n_b: sum(jet_isbtagged)
cut: [count(jet_pt) >= 3, met > 50]

samples:
  stop: {files: demo_files/stop.root, cross_section: 0.012}
  ttbar: {files: demo_files/ttbar.root, cross_section: 9.0}
  wjets: {files: demo_files/wjets.root, cross_section: 4.0}
  data: {files: demo_files/data.root}

search:
  signal: stop
  backgrounds: [ttbar, wjets]
  data: data
  classifier: {method: bdt, features: [met, mt, ht, count(jet_pt), "mu_pt[0]"]}
  regions:
    SR: {cut: n_b >= 1}
    CRW: {cut: n_b == 0, bins: 1}
  floating: [wjets]
  systematics:
    lumi: {normalisation: 0.017}
    "*": {up: {tree: "*__1up"}, down: {tree: "*__1down"}}
    bTag_*:
      up: {columns: {weight_bTagSF: weight_bTagSF_*_up}}
      down: {columns: {weight_bTagSF: weight_bTagSF_*_down}}
