package progress

// Steps of a restore or a move.
const (
	Fence  Step = "fence"
	Stop   Step = "stop" // a claim's units
	Switch Step = "switch"
)
