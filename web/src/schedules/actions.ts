import { api, data } from "../api/client";
import type { Schedule } from "../api/types";
import { refreshSchedules } from "../state/schedules";
import { toast } from "../ui/Toasts";

const on = ({ name }: Schedule) => ({ params: { path: { name } } });

export async function runNow(schedule: Schedule): Promise<void> {
  const { name, last } = await data(api.POST("/v1/schedules/{name}/run", on(schedule)));
  refreshSchedules();
  if (last?.session) toast(`Started \`${last.session.name}\`.`);
  else toast(`\`${name}\` could not start a session.`, { isError: true });
}

export async function setPaused(schedule: Schedule, isPaused: boolean): Promise<void> {
  await api.POST(`/v1/schedules/{name}/${isPaused ? "pause" : "resume"}`, on(schedule));
  refreshSchedules();
}

export async function dismissFiring(schedule: Schedule): Promise<void> {
  const route = "/v1/schedules/{name}/dismissal";
  await api.PUT(route, on(schedule));
  refreshSchedules();
  const undo = () => api.DELETE(route, on(schedule)).then(refreshSchedules);
  toast(`Dismissed the last firing of \`${schedule.name}\`.`, { undo });
}

export async function deleteSchedule(schedule: Schedule): Promise<void> {
  await api.DELETE("/v1/schedules/{name}", on(schedule));
  refreshSchedules();
}
