# List prices in US dollars a month. docs/report.md describes this format.
date: 2026-12-01
regions:
  us-east-1:
    gp2: {perGiB: 0.10}
    gp3:
      perGiB: 0.08
      perIOPS: [{over: 3000, price: 0.005}]
      perMiBps: [{over: 125, price: 0.04}]
    io1:
      perGiB: 0.125
      perIOPS: [{over: 0, price: 0.065}]
    io2:
      perGiB: 0.125
      perIOPS: [{over: 0, price: 0.065}, {over: 32000, price: 0.0455}, {over: 64000, price: 0.03185}]
    sc1: {perGiB: 0.015}
    st1: {perGiB: 0.045}
    standard: {perGiB: 0.05}
