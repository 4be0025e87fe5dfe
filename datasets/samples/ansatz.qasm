// Two qubits with the free symbols theta and phi, in radians.
OPENQASM 2.0;
include "qelib1.inc";
qreg q[2];
creg c[2];
ry(theta) q[0];
cx q[0], q[1];
rx(phi / 2) q[1];
measure q -> c;
