export { download, HUB_CACHE, hubFile, textDetector } from '../../www/models.mjs';
