package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-gateway/berth/internal/adminclient"
	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/internal/console"
	"github.com/berth-gateway/berth/internal/view"
)

func loadCommand() *cobra.Command {
	var req api.LoadRequest
	var kept struct {
		replicas, priority int
		memory             int64
		pinned             bool
		idleTTL            time.Duration
	}
	cmd := &cobra.Command{
		Use:   "load MODEL",
		Short: "Load a model now, and change its settings",
		Long: `Load a model, and wait until it is ready. Settings given here are kept across
restarts, and beat the config file's.`,
		Example: `  berth load resnet
  berth load resnet --dry-run
  berth load resnet --pinned --replicas 2
  berth load resnet --pinned=false --idle-ttl 10m`,
		Args:              takes("MODEL"),
		ValidArgsFunction: firstArgument(completeModels, cobra.ShellCompDirectiveNoFileComp),
		RunE: withAdmin(func(cmd *cobra.Command, admin *adminclient.Client, args []string) error {
			req.Replicas = ifGiven(cmd, "replicas", &kept.replicas)
			req.Priority = ifGiven(cmd, "priority", &kept.priority)
			req.Memory = ifGiven(cmd, "memory", &kept.memory)
			req.Pinned = ifGiven(cmd, "pinned", &kept.pinned)
			req.IdleTTL = ifGiven(cmd, "idle-ttl", &kept.idleTTL)
			return load(cmd, admin, args[0], req)
		}),
	}
	flags := cmd.Flags()
	flags.BoolVar(&req.DryRun, "dry-run", false, "show the plan, and change nothing")
	flags.StringVar(&req.Device, "device", "", "load it on the device with this `ID`, or the start of one")
	flags.IntVar(&kept.replicas, "replicas", 0, "keep at least `N` replicas")
	flags.IntVar(&kept.priority, "priority", 0, "models with a lower `N` are evicted first")
	flags.Var((*sizeValue)(&kept.memory), "memory", "declare its footprint, such as 2GiB; 0 goes back to measuring")
	flags.BoolVar(&kept.pinned, "pinned", false, "never evict it; --pinned=false undoes that")
	flags.Var((*durationValue)(&kept.idleTTL), "idle-ttl", "evict it when it has been idle so long")
	gatewayFlags(cmd)
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("device", completeDevices))
	return cmd
}

func ifGiven[T any](cmd *cobra.Command, flag string, value *T) *T {
	if cmd.Flags().Changed(flag) {
		return value
	}
	return nil
}

func load(cmd *cobra.Command, admin *adminclient.Client, model string, req api.LoadRequest) error {
	start := time.Now()
	stop := progress(cmd, func(ctx context.Context) string {
		if e, err := admin.Explain(ctx, model); err == nil {
			return view.Loading(e)
		}
		return ""
	})
	result, err := admin.Load(cmd.Context(), model, req)
	stop()
	switch {
	case err != nil:
		return err
	case req.DryRun:
		return show(cmd, result, func(c *console.Console) { view.Plan(c, "Dry run", result.Plan) })
	}
	return show(cmd, result, func(c *console.Console) { view.Loaded(c, result, time.Since(start)) })
}
